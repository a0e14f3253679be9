version: 1
name: codex-plugin
description: The jobs of one workspace, as the Codex plugin for Claude Code keeps them
# Tried once with 1.0.5 and a stand-in for Codex.

recognise:
  all: [state.json, "jobs/{task,review}-*-*.log"]
  used: in-sweep
journal_outside: true

# The plugin rewrites state.json with no lock, and a job's turn can go on in the broker. So it only advises.
claims:
  - path: state.json
    records: "jobs.*"
    where: &active {status: [queued, running]}
    owner: {pid_field: pid}
    long_lived: true
    stale_after: 0s
    severity: warn
    advice: >-
      in its workspace, run /codex:cancel with the job's id from this file, which also stops its turn. That signals
      the job's pid, so if another process has that pid now, set the job's status to `failed` and its pid to null instead
  - path: "jobs/{task,review}-*.json"
    where: *active
    owner: {pid_field: pid}
    long_lived: true
    stale_after: 0s
    severity: info
    advice: only the job's record in state.json holds up the next job. /codex:cancel ends both

parses:
  - path: state.json
    advice: the plugin takes it for empty, and its next write drops all jobs and turns the review gate off. See /codex:setup
