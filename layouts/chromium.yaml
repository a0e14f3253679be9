version: 1
name: chromium
description: The lock of a Chromium or Electron profile

journal_outside: true

# A symlink to HOST-PID. A new profile has it before it has its Local State.
locks:
  - path: "**/SingletonLock"
    with_content: &holder '\A(?<host>[^/\s]+)-(?<pid>\d+)\z'
    owner: {pid_in_content: *holder}
    long_lived: true
    stale_after: 0s
    repair: remove
