version: 1
name: snakemake
description: A Snakemake working directory

recognise:
  all: .snakemake

locks:
  - path: .snakemake/locks/*.lock
    owner: &at-work {workers: [snakemake, job]}
    long_lived: true
    stale_after: 0s
    advice: >-
      make sure that no job of this workflow still runs, here or on a cluster;
      then run `snakemake --unlock` in {run}

# Without its marker, a truncated output would pass as done. So it is never removed.
claims:
  - path: .snakemake/incomplete/**/*
    type: file
    name_is: base64-path
    owner: *at-work
    long_lived: true
    stale_after: 0s
    advice: run `snakemake --rerun-incomplete` in {run}, and leave this marker where it is

workers:
  - {name: snakemake, script: snakemake, by_cwd: true}
  # Snakemake starts each shell command like this, and a job can outlive it.
  - {name: job, role: helper, argument: "set -euo pipefail; ", by_cwd: true}
