version: 1
name: spark
description: The _temporary folder of a Spark or Hadoop job that never committed
# Tried once with Spark 4.3.

journal_outside: true

# Executors may be on other hosts, so it only advises.
drafts:
  - path: "**/_temporary"
    type: folder
    outermost: true
    unless_beside: _SUCCESS
    owner: {has_it_open: true}
    clock: newest-inside
    severity: warn
    advice: >-
      the output beside it is not complete. If no job writes here from any host, remove it and run the job again;
      unless that overwrites or appends, its output folder has to go too
    command: rm -r {path}
  - path: "**/_temporary"
    type: folder
    outermost: true
    owner: {has_it_open: true}
    clock: newest-inside
    advice: one job here has committed, and another has not. If none writes here from any host, remove it
    command: rm -r {path}
