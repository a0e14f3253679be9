version: 1
name: nextflow
description: A folder from which Nextflow is launched
# It only advises, since tasks may run on a cluster.
# Limits: it knows only the default work/. It follows Nextflow's source (26.08), and has not been run against Nextflow.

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
  # A run's line has the status - until it ends. Such lines stay for good, so only the last one counts.
  - path: .nextflow/history
    type: file
    with_content: '^(?:[^\t\n]*\t){6}'
    unless_content: '^(?:[^\t\n]*\t){3}[^-\t\n].*\s*\z'
    owner: {works_with: [*session, .nextflow.log]}
    long_lived: true
    stale_after: 1m
    severity: warn
    advice: >-
      the last run never recorded its end: its driver was killed, or failed as it started. See .nextflow.log,
      make sure that none of its tasks still runs on a cluster, and run the pipeline again with -resume

workers:
  - {name: task, role: helper, script: .command.run, by_cwd: true}
