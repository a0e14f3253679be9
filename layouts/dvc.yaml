version: 1
name: dvc
description: The paths that DVC's commands have locked
# Tried once with 3.68.0. A torn rwlock only gets advice, since it may have named live commands.

recognise: {all: .dvc/tmp, used: in-sweep}
journal_outside: true

locks:
  # With core.hardlink_lock, rwlock.lock exists only while it is held. A flock would make that file, and so stop DVC.
  - path: .dvc/tmp/rwlock
    records: "write.*"
    unless_beside: rwlock.lock
    owner: {pid_field: pid}
    long_lived: true
    stale_after: 0s
    severity: warn
    advice: &by-hand once no DVC command runs here, on any host, remove the file
    command: rm {path}
  - path: .dvc/tmp/rwlock
    records: "read.*.*"
    unless_beside: rwlock.lock
    owner: {pid_field: pid}
    long_lived: true
    stale_after: 0s
    severity: warn
    advice: *by-hand
    command: rm {path}
  # One file can name live and dead commands. DVC drops a dead one's record too, unless its pid has been reused.
  - path: .dvc/tmp/rwlock
    records: "write.*"
    lock: &guard {flock: .dvc/tmp/rwlock.lock}
    owner: {pid_field: pid}
    long_lived: true
    stale_after: 0s
    severity: warn
    repair: remove
  - path: .dvc/tmp/rwlock
    records: "read.*.*"
    lock: *guard
    owner: {pid_field: pid}
    long_lived: true
    stale_after: 0s
    severity: warn
    repair: remove
  # These keep a pid after a clean run.
  - path: .dvc/tmp/{lock,rwlock.lock}
    stays: true
    owner: {holds_lock: true}
    advice: other DVC commands wait for that process. Removing the file does not help

parses:
  - path: .dvc/tmp/rwlock
    advice: it stops each DVC command that locks a path. Once no DVC command runs here, remove it
