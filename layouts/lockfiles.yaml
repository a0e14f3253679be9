version: 1
name: lockfiles
description: SoftFileLock and proper-lockfile locks under a folder

# A *.lock with any other content, such as Cargo.lock, is no lock.
locks:
  # SoftFileLock: a pid, and then a host.
  - path: &anywhere ["**/*.lock", "**/.*.lock"]
    type: file
    content: pid
    owner: {has_it_open: true}
    long_lived: true
    stale_after: 0s
    repair: remove
  # proper-lockfile renews the mtime every 5 s, but not while its holder is busy.
  - path: *anywhere
    type: folder
    content: empty
    stale_after: 10s
    repair_after: 10m
    repair: remove
  - path: *anywhere
    type: file
    content: empty
    owner: {has_it_open: true}
    long_lived: true
    severity: info
    stale_after: 0s
    advice: >-
      an older SoftFileLock and a released FileLock look the same, and only the first blocks anyone;
      if a program waits for it, remove {path}
