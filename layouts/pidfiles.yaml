version: 1
name: pidfiles
description: Pid files whose process has ended, as after a reboot

journal_outside: true

# A *.pid with any other content is no pid file. That leaves PostgreSQL's to PostgreSQL.
locks:
  - path: "**/{*,.*}.pid"
    type: file
    with_content: &pid '\A\s*(?<pid>[1-9]\d{0,6})(?:[\s:@]+(?<host>[\w.?:+-]+))?\s*\z'
    owner: {pid_in_content: *pid, has_it_open: true, doubts_younger_pid: true}
    long_lived: true
    stale_after: 0s
    repair: remove
