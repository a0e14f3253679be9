version: 1
name: dirq
description: A directory queue of dirq, as QueueSimple or as Queue
# An element that takes longer than 10 min would be worked twice. With no journal in the queue, locks go with no entry,
# and the workers' records lie in the data folder.

# An element is <8 hex digits>/<14 hex digits>. Its name starts with the time in hex, so never with the 1 or 2 of a date.
recognise:
  any: "[0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f]/[4-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f]{,.lck,.tmp}"
  only: ["[5-9][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f]", "0000[0-9a-f][0-9a-f][0-9a-f][0-9a-f]", temporary, obsolete]

# Nothing names an owner, so age decides. The ages are those at which dirq's own purge acts.
locks:
  - path: "[0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f]/[4-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f].lck"
    type: file
    stale_after: 10m
    repair: remove
  - path: "[0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f]/[4-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f]/locked"
    type: folder
    clock: parent-mtime
    stale_after: 10m
    repair: remove
    # Queue counts each folder two levels down as an element, and would count a journal too.
    journal: false

drafts:
  - path: "[0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f]/[4-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f].tmp"
    stale_after: 5m
    repair: set-aside
  - path: [temporary/*, obsolete/*]
    stale_after: 5m
    advice: call the queue's own purge()
