version: 1
name: claude-migrate
description: Chats on their way to another account, in a queue of units and one of seeds
# A seed and a project's lock only get advice: a remote chat or project could be made twice.
# Tried in a rehearsal on its own scripts with a stand-in agent, which no script repeats.

plugin_folder: .claude/plugins/cache/*/claude-migrate/*

recognise:
  under: .planning/claude-migrate
  any: [units/pending, units/in-progress, units/done, seed/pending, source-connector.md, sink-connector.md]

state:
  file: state.json
  refuses_utf16: true
  lock: state.json.lock.d
  checkpoints: checkpoints/*.json
  updated: updated_at
  step: current_step
  required:
    {run: string, current_step: string, status: string, input: object, output: object,
     profile: object, gates: object, decisions: object, counters: object}
  failed_when: [{current_step: failed}, {status: failed}]
  # Only preflight and distill have workers. In the other steps an interactive agent leads.
  waiting_when:
    - status: blocked
    - current_step:
        [init, pre-split-gate, split, filter-gate, synthesize, build-page, verify-gate, ready, pre-apply-gate, apply, finalize]

log:
  file: run.log
  item_field: item
  releases: [done, failed, requeue, requeue-from-done]
  transient: transient-error

queues:
  - noun: unit
    items: "*.md"
    id_ends_at: [__, .]
    pending: units/pending
    in_progress: units/in-progress
    done: units/done
    failed: units/failed
    other: units/dropped
    lock: units/.claim.lock.d
    parked: [.release-tmp., .requeue-tmp.]
    retry_tag: __retry-{epoch}-orphaned
    takes: U*.md
    refuses: ["*[!A-Za-z0-9_.-]*", "*[Pp]hase*", "*[Ii]gnore*"]
    refuses_symlinks: true
    longest_name: 200
    worked_when: {current_step: [preflight, distill]}
    start: bash {plugin}/bin/launch-worker.sh {run} {step}
  - noun: seed
    items: "*.json"
    id_ends_at: [__, .]
    pending: seed/pending
    in_progress: seed/in-progress
    done: seed/done
    failed: seed/failed
    lock: seed/.claim.lock.d
    parked: [.release-tmp.]
    takes: U*.json
    refuses_symlinks: true

locks:
  - path: state.json.lock.d
    owner: {pid_file: holder.pid, workers: [state]}
    repair: remove
  - path: [units/.claim.lock.d, seed/.claim.lock.d]
    owner: {pid_file: holder.pid, workers: [claim]}
    repair: remove
  # An interactive agent holds this while it works in a browser, and no command line shows that.
  - path: project/*/.create.lock.d
    owner: {pid_file: holder.pid}
    stale_after: 10m
    advice: >-
      if no migration is running, see whether the project exists in the other account,
      then remove {path} and run /claude-migrate:resume

claims:
  - path: units/in-progress/*.md
    repair: requeue
  # No process names a seed, so its age counts from its claim or its last change.
  - path: seed/in-progress/*.json
    clock: ctime
    advice: run /claude-migrate:resume, which looks for the remote chat first; a requeue could create it twice

drafts:
  - path: [".state.inc.??????", ".state.dec.??????", ".state.set.??????", ".state.checkpoint.??????"]
    owner: {workers: [state]}
    stale_after: 0s
    repair: set-aside

# Only what the pipeline itself keeps true is tested. Its skills add to preflight_done and seed_done after
# release.sh has done so, and nothing seeds distill_pending or seed_pending.
# The distill step sends the units through the same folders again, so they confirm the preflight
# counters only during preflight.
counters:
  - name: chats_total
    files: [units/pending, units/in-progress, units/done, units/failed, units/dropped]
    when: &preflight {current_step: preflight}
  - {name: preflight_pending, files: units/pending, when: *preflight}
  - {name: preflight_in_progress, files: units/in-progress, when: *preflight}
  - {name: preflight_failed, files: units/failed, when: *preflight}
  - name: seed_in_progress
    files: seed/in-progress
    when: &seeding {output.mode: auto, current_step: [apply, finalize, done]}
    advice: &by-hand once no migration is running, set it with the plugin's bin/state.sh
  - {name: seed_failed, files: seed/failed, when: *seeding, advice: *by-hand}

# Each sum is left out in the steps that fill its counters one by one.
sums:
  - total: kept
    parts: [seeded_units, doc_only_units]
    # A brief that fails its review is distilled, and counted, a second time.
    when: {counters.briefs_verified_fail: [0, null]}
    unless: {current_step: [filter-gate, distill]}
  - total: projects_total
    parts: [projects_pending, projects_created]
    unless: {current_step: [split, synthesize]}

workers:
  - {name: launcher, role: launcher, script: launch-worker.sh}
  - name: agent
    role: agent
    argument: <<UNIT_PATH_BEGIN>>{path}<<UNIT_PATH_END>>
  - name: claim
    role: claimer
    script: claim.sh
    raises: [preflight_in_progress, seed_in_progress]
    lowers: preflight_pending
  - name: release
    role: mover
    script: release.sh
    raises: [preflight_failed, preflight_pending, seed_failed]
    lowers: [preflight_in_progress, seed_in_progress]
  - {name: requeue, role: mover, script: requeue.sh}
  - {name: state, role: writer, script: state.sh}
