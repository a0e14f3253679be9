version: 1
name: gsd
description: A project that GSD plans in .planning
# Tried once with gsd-tools of GSD 1.14.0.
# Limits: completed_plans is tested only in the first milestone, once plans are being executed, and not while a claude works
# in the project. A summary that is blocked, or whose plan is missing or superseded, shows as drift, so that only gets advice.
# A project whose STATE.md has no front matter is not recognised.

recognise:
  all: .planning/STATE.md
  any: [.planning/PROJECT.md, .planning/ROADMAP.md]
  state_has: gsd_state_version
  used: last
journal_outside: true

state:
  file: .planning/STATE.md
  format: front-matter
  lock: .planning/STATE.md.lock
  counters: progress

# GSD's next command takes over either lock once its pid has ended.
locks:
  - path: ".planning/{.,workstreams/*}/.lock"
    type: file
    owner: {pid_field: pid}
    stale_after: 0s
    severity: warn
    repair: remove
  - path: ".planning/{.,workstreams/*}/STATE.md.lock"
    type: file
    content: pid
    stale_after: 0s
    severity: warn
    repair: remove
  # Its pid is that of a short command, and has ended while the session still works.
  - path: ".planning/{.,workstreams/*}/milestone.lock"
    type: file
    stale_after: 4h
    severity: info
    advice: this claim on a phase has run out, and GSD ignores it

drafts:
  - path: ".planning/{.,workstreams/*}/{.,phases/*}/*.{md,json}.tmp.[0-9]*"
    type: file
    owner: {pid_in_name: '\.tmp\.(?<pid>\d+)'}
    stale_after: 0s
    repair: set-aside

# GSD counts the present milestone only, and phases/ may still hold earlier ones.
# total_plans is left out, since a superseded plan keeps its file.
counters:
  - name: completed_plans
    matches: [".planning/phases/*/[0-9]*-[0-9][0-9]-SUMMARY.md", ".planning/phases/*/plans/*SUMMARY-[0-9]*.md"]
    when: {milestone: [null, v1.0], status: [executing, verifying, paused]}
    advice: >-
      once no agent works here, run `gsd-tools state sync` in the project. That never lowers it: restore the missing summary,
      or edit the number. GSD does not count a summary that is blocked, or whose plan is missing or superseded

workers:
  - {name: claude, role: producer, script: claude, by_cwd: true}
