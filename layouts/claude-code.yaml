version: 1
name: claude-code
description: Claude Code's scheduler lock, and the loop file of its Ralph plugin
# Tried once with the scripts of the Ralph plugin 1.0.0. The scheduler's lock is untried, and follows public bug reports.
# Limit: any claude in the folder owns the loop file.

recognise:
  any: [.claude/scheduled_tasks.lock, .claude/ralph-loop.local.md]
  used: in-sweep
journal_outside: true

# The tasks themselves are in scheduled_tasks.json.
locks:
  - path: .claude/scheduled_tasks.lock
    type: file
    owner: {pid_field: pid}
    long_lived: true
    stale_after: 0s
    repair: remove

# It names no pid, holds the loop's prompt, and is rewritten at each turn.
claims:
  - path: .claude/ralph-loop.local.md
    type: file
    owner: {workers: claude}
    long_lived: true
    severity: warn
    advice: >-
      this loop is still switched on. It goes on when its session is resumed, or in any session here
      if it names none. To end it, remove the file, as /cancel-ralph does
    command: rm {path}

workers:
  - {name: claude, role: helper, script: claude, by_cwd: true}
