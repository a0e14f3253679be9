version: 1
name: oh-my-claudecode
description: A team of oh-my-claudecode, as in .omc/state/team/NAME
# Tried once with the task and lock code of 5.5.0, with no tmux session. The advised commands are untried.
# Limit: a task whose lease has ended, and whose worker wrote no heartbeat, is unknown.

recognise: {all: [config.json, tasks, workers], used: in-sweep}
journal_outside: true

# Its next contender removes a lock whose process has ended, and never one for its age.
locks:
  - path:
      - "{tasks,mailbox}/.lock-*"
      - "dispatch/.{lock,*.lock}{,.reclaim}"
      - ".{scaling-lock,config-mutation.lock}{,.reclaim}"
      # Each lock is a hard link of such a file.
      - "dispatch/.{lock,*.lock}.*.tmp"
      - ".{scaling-lock,config-mutation.lock}.*.tmp"
    type: file
    with_content: '"process_started_at"'
    owner: {pid_field: pid, start_ticks_field: process_started_at}
    long_lived: true
    stale_after: 0s
    severity: warn
    repair: remove

# Each change of a task raises its version, and a recovery leaves records of its own. So it only advises.
claims:
  - path: tasks/task-*.json
    where: {status: in_progress}
    with_content: '"subject"'
    owner: {file: "workers/{field.owner}/heartbeat.json", pid_field: pid, lease_field: claim.leased_until}
    long_lived: true
    stale_after: 0s
    advice: >-
      no other worker can claim this task. While the team's session lives, run `omc team api recover-worker`
      for the task's owner; else shut the team down with `omc team shutdown`, and start it again
