version: 1
name: statefiles
description: Records of any program that say that they are running, and whose pid has ended
# Limit: the dot folder must lie below the swept folder.

journal_outside: true

# Nobody has read what these mean to their programs, so they only get advice.
claims:
  - path: &files "**/.*/**/{*,.*}{state,status}*.json"
    type: file
    smaller_than: 1048576
    records: "**"
    where: {status: &running [running, in_progress, in-progress, processing, working, active, busy, started, RUNNING]}
    content: pid
    owner: &pid {pid_field: [pid, PID, workerPid, worker_pid, ownerPid, owner_pid], host_field: [hostname, host]}
    long_lived: true
    stale_after: 0s
    advice: &advice >-
      its program may wait for this for ever. Use that program's own command to cancel or clean up,
      or stop the program and correct the status in {path}
  - {path: *files, type: file, smaller_than: 1048576, records: "**", where: {state: *running}, content: pid, owner: *pid, long_lived: true, stale_after: 0s, advice: *advice}
  - {path: *files, type: file, smaller_than: 1048576, where: {status: *running}, content: pid, owner: *pid, long_lived: true, stale_after: 0s, advice: *advice}
