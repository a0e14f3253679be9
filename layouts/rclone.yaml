version: 1
name: rclone
description: The lock of an rclone bisync
# Tried once with 1.73.3 and 1.60.1.
# Limit: a killed copy leaves a *.partial, which the next bisync takes for a new file.

journal_outside: true

locks:
  # By default it lasts for 200 years and stops every later bisync, whose message says to delete it.
  - path: &cached "**/rclone/bisync/*..*.lck"
    type: file
    with_content: '"TimeExpires":\s*"2[2-9]'
    owner: {pid_field: PID}
    long_lived: true
    stale_after: 0s
    repair: remove
  # Older versions write only the pid, and copy a file under its own name.
  - path: *cached
    type: file
    with_content: '\A\d+\z'
    content: pid
    long_lived: true
    stale_after: 0s
    advice: >-
      the next bisync would take a half-copied file for a conflict, and rename both sides.
      Compare them with `rclone check`, and then remove the lock
    command: rm {path}
  # When one under --max-lock runs out, rclone also drops its listings. A --workdir may be shared with other hosts.
  - path: "**/*..*.lck"
    type: file
    with_content: '"TimeExpires"'
    owner: {pid_field: PID}
    long_lived: true
    stale_after: 0s
    severity: warn
    advice: >-
      with --max-lock, bisync takes it over by itself at its TimeExpires. Else remove it,
      once no bisync of these paths runs on any host
    command: rm {path}
  - path: *cached
    type: file
    content: empty
    severity: warn
    advice: it stops every later bisync. Remove it, once no bisync of these paths runs
    command: rm {path}
