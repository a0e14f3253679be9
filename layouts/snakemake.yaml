version: 1
name: snakemake
description: A Snakemake working directory
# Locks only get advice, since a cluster job may still run.
# Limit: with --persistence-backend db the locks are rows in a database. With no driver at work the result is then unknown.

recognise:
  all: .snakemake

locks:
  - path: .snakemake/locks/*.lock
    # Behind a wrapper no command line says snakemake, but the driver writes its log.
    owner: &at-work {workers: [snakemake, job], works_with: .snakemake/log/*.log}
    long_lived: true
    stale_after: 0s
    advice: >-
      make sure that no job of this workflow still runs, here or on a cluster;
      then run `snakemake --unlock` in {run}, with the flags of your own call. Behind a wrapper, remove each lock file
    command: rm {path}

# Without its marker, a truncated output would pass as done. So it is never removed.
claims:
  - path: .snakemake/incomplete/**/*
    type: file
    name_is: base64-path
    owner: *at-work
    long_lived: true
    stale_after: 0s
    advice: run `snakemake --rerun-incomplete` in {run}, or give your wrapper that flag; leave this marker where it is
  - path: .snakemake/metadata.db
    owner: *at-work
    stale_after: 0s
    undecided: its locks and its incomplete outputs are rows in this database, which the doctor does not read
    advice: this counts the locks. If there are any and no job still runs, add --unlock to your own call
    command: >-
      python3 -c 'import sqlite3, sys;
      print(*sqlite3.connect(sys.argv[1]).execute("select count(*) from snakemake_locks").fetchone())' {path}

# Snakemake writes each record in place.
parses:
  - path: .snakemake/metadata/**/*
    advice: >-
      an older Snakemake stops at it, and a newer one no longer sees that this output's code or parameters have changed.
      Its name is the output's path in base64. Remove it, and make that output again with --forcerun

workers:
  - {name: snakemake, script: snakemake, by_cwd: true}
  # Snakemake starts each shell command like this, and a job can outlive it.
  - {name: job, role: helper, argument: "set -euo pipefail; ", by_cwd: true}
