version: 1
name: nextflow
description: A folder from which Nextflow is launched

# A home folder has a .nextflow too, with none of these.
recognise:
  all: .nextflow
  any: [.nextflow/cache, .nextflow/history, .nextflow.log, "work/??/*/.command.begin"]
  used: last
journal_outside: true

locks:
  - path: &session .nextflow/cache/*/db/LOCK
    stays: true
    owner: {holds_lock: true}
    advice: -resume cannot take this session while that process lives. Removing the file does not help

claims:
  - path: "work/??/*/.command.begin"
    unless_beside: .exitcode
    owner: {works_with: *session, workers: task}
    long_lived: true
    stale_after: 0s
    advice: >-
      this task never ended. Make sure that it does not still run on a cluster, and run the pipeline again
      with -resume. That uses a new folder, so then remove this one
    command: rm -r {folder}

workers:
  - {name: task, role: helper, script: .command.run, by_cwd: true}
