version: 1
name: pidfiles
description: Pid files whose process has ended, as after a reboot
# Limit: a process with that pid which started after the file's mtime leaves it undecided, unless it is also younger than
# the ctime and does not work in the folder. An entrypoint's chown -R renews the ctime.

journal_outside: true

locks:
  # Its folder may be a mkdir lock, which nobody could judge without it.
  - path: "**/{holder,owner}.pid"
    sweep: only
    type: file
    with_content: &pid '\A\s*(?<pid>[1-9]\d{0,6})(?:[\s:@]+(?<host>[\w.?:+-]+))?\s*\z'
    owner: &by-pid {pid_in_content: *pid, has_it_open: true, doubts_younger_pid: true}
    long_lived: true
    stale_after: 0s
    severity: warn
    advice: if the folder around it is a lock, remove the folder. If not, remove only this file
  - path: "**/{*,.*}.pid"
    type: file
    with_content: *pid
    owner: *by-pid
    long_lived: true
    stale_after: 0s
    repair: remove
  # More than a pid and a host, as in PostgreSQL's, is for the server to read.
  - path: "**/{*,.*}.pid"
    type: file
    with_content: &first-line '\A(?<pid>[1-9]\d{0,6})\n'
    # A list of numbers may be anything, such as a controller's gains.
    unless_content: '\A[\d\s.,-]*\z'
    owner: {pid_in_content: *first-line, has_it_open: true, doubts_younger_pid: true}
    long_lived: true
    stale_after: 0s
    severity: warn
    advice: &to-the-server >-
      its server has crashed, and may know that by this file. Start the server again,
      and remove the file only if its manual says so
  - path: "**/{*,.*}.pid"
    type: file
    smaller_than: 65536
    with_content: '\A\s*\{'
    content: pid
    owner: {pid_field: [pid, PID], host_field: [hostname, host], has_it_open: true, doubts_younger_pid: true}
    long_lived: true
    stale_after: 0s
    severity: warn
    advice: *to-the-server
