version: 1
name: ralph-tui
description: The lock of a ralph-tui session
# Tried once with 0.11.0 and a stand-in agent.

journal_outside: true

# Its next start marks the session as interrupted, with or without this lock.
locks:
  - path: "**/.ralph-tui/ralph.lock"
    type: file
    owner: {pid_field: pid, host_field: hostname}
    long_lived: true
    stale_after: 0s
    severity: warn
    repair: remove
