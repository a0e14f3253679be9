version: 1
name: lockfiles
description: The soft locks of filelock and proper-lockfile, and the lock files and folders of any program that name a pid
# Limit: outside a sweep it takes every empty *.lock folder for proper-lockfile's. Where other programs hold such folders, use a sweep.

# A *.lock with any other content, such as Cargo.lock, is no lock.
locks:
  # SoftFileLock: a pid, and then a host. StrictSoftFileLock's file stays for good, and its 1 is no pid.
  # In PostgreSQL's, the second line is a folder.
  - path: &soft "**/{*,.*}.lock{,.state}"
    type: file
    with_content: '\A\s*\+?\d+[ \t]*\n[ \t]*[^\s/][^\n/]*$'
    unless_content: filelock-strict
    content: pid
    owner: {has_it_open: true}
    long_lived: true
    stale_after: 0s
    repair: remove
  # An older SoftFileLock has only the pid. So has MongoDB's file, by which it knows that it has crashed.
  # After a space, the pid is that of zc.lockfile, which DVC uses: it stays after a clean run.
  - path: *soft
    sweep: never
    type: file
    with_content: &bare '\A\s*\+?\d+\s*\z'
    unless_content: &kept-when-free '\A \d+\n\z'
    unless_beside: mongod.lock
    content: pid
    owner: {has_it_open: true}
    long_lived: true
    stale_after: 0s
    repair: remove
  - path: *soft
    type: file
    with_content: *bare
    unless_content: *kept-when-free
    content: pid
    owner: {has_it_open: true}
    long_lived: true
    stale_after: 0s
    severity: warn
    advice: >-
      many programs write such a file, and some know by it that they have crashed, as MongoDB does.
      Start its program again, and remove the file only if that program's manual says so
  # SoftFileLease.
  - path: &anywhere "**/{*,.*}.lock"
    type: file
    with_content: '\Afilelock/2$'
    owner: {pid_in_content: '^pid=(?<pid>\d+)\nhost=(?<host>.+)$', has_it_open: true}
    long_lived: true
    stale_after: 0s
    repair: remove
  # A claim of StrictSoftFileLock blocks everyone, and no peer ever breaks it.
  - path: "**/{*,.*}.filelock/claims/{held,intent}-v1-*.claim"
    type: file
    owner: {pid_in_content: '\Afilelock-strict-v1\n\w+\n(?<pid>\d+)\n(?<host_hex>\w+)$'}
    long_lived: true
    stale_after: 0s
    repair: remove
  # proper-lockfile renews the mtime every 5 s, but not while its holder is busy.
  - path: *anywhere
    sweep: never
    type: folder
    content: empty
    stale_after: 10s
    repair_after: 10m
    repair: remove
  - path: [*anywhere, "**/.lock"]
    sweep: only
    type: folder
    content: empty
    severity: warn
    stale_after: 10m
    advice: a shell's mkdir lock looks the same while it is held. If no program that takes it is running, remove it
    command: rmdir {path}
  - path: *anywhere
    sweep: never
    type: file
    content: empty
    owner: {has_it_open: true}
    long_lived: true
    severity: info
    stale_after: 0s
    advice: >-
      an older SoftFileLock and a released FileLock look the same, and only the first blocks anyone;
      if a program waits for it, remove {path}
  # The usual shapes of any program. Nobody has read what they mean to it, so they only get advice.
  - path: ["**/{*,.*}.{lock,lck}", "**/{lock,.lock,lockfile,lock.json,.lock.json}", "**/{*,.*}.lock.json"]
    sweep: only
    type: file
    smaller_than: 65536
    with_content: '\A\s*\{'
    content: pid
    owner: &json-pid
      pid_field: [pid, PID, Pid, owner.pid, holder.pid, ownerPid, owner_pid, processId, process_id]
      host_field: [hostname, host, Hostname, owner.hostname, owner.host]
      has_it_open: true
    long_lived: true
    stale_after: 0s
    severity: warn
    advice: if its program does not start because of it, remove it
    command: rm {path}
  - path: ["**/{*,.*}.lock{,.d,dir}/{pid,PID,*.pid,owner,holder}", "**/{.lock,.lockdir,*[-_]lock,mutex,.mutex,*[-_.]mutex}/{pid,PID,*.pid,owner,holder}"]
    sweep: only
    type: file
    with_content: &starts-with-pid '\A\s*(?<pid>[1-9]\d{0,6})(?:\s*\z|[ \t]*\n|[ @:](?<host>[A-Za-z][\w.-]*)\s*\z| \d)'
    owner: {pid_in_content: *starts-with-pid}
    long_lived: true
    stale_after: 0s
    severity: warn
    advice: &remove-folder its folder is a lock. If its program does not start because of it, remove the folder
    command: rm -r {folder}
  - path: ["**/{*,.*}.lock{,.d,dir}/{owner,holder,info,lock}.json", "**/{.lock,*[-_]lock}/{owner,holder,info,lock}.json"]
    sweep: only
    type: file
    content: pid
    owner: *json-pid
    long_lived: true
    stale_after: 0s
    severity: warn
    advice: *remove-folder
    command: rm -r {folder}
  # PostgreSQL's socket lock has more lines.
  - path: "**/.s.PGSQL.*.lock"
    sweep: only
    type: file
    with_content: &first-line '\A(?<pid>[1-9]\d{0,6})\n'
    owner: {pid_in_content: *first-line}
    long_lived: true
    stale_after: 0s
    severity: warn
    advice: its server has crashed. Start the server again, which checks this file and replaces it
