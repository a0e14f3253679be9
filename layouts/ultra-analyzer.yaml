version: 1
name: ultra-analyzer
description: Shell workers that hand topic files to an LLM agent

claude_plugin: ultra-analyzer
plugin_folder: .claude/plugins/cache/*/ultra-analyzer/*

recognise:
  under: .planning/ultra-analyzer
  except: [_explore-drafts]
  any: [topics, connector.md, state.json]
  state_has: [current_step, ultra_gates]
  fallback: true

state:
  file: state.json
  refuses_utf16: true
  lock: state.json.lock.d
  checkpoints: checkpoints/*.json
  updated: updated_at
  step: current_step
  set_step: bash {plugin}/bin/state.sh set {run} .current_step {step}
  required: {run: string, current_step: string, status: string, counters: object, ultra_gates: object}
  known:
    current_step: [init, pre-discover-gate, discover, analyze, pre-synthesize-gate, synthesize, done, failed]
    status: [pending, running, blocked, passed, failed]
  failed_when: [{current_step: failed}, {status: failed}]
  waiting_when: [{status: blocked}, {current_step: [init, pre-discover-gate, discover]}]

log:
  file: run.log
  releases: [done, failed, requeue, requeue-from-done]
  transient: transient-error

queues:
  - noun: topic
    items: "*.md"
    id_ends_at: [__, .]
    pending: topics/pending
    in_progress: topics/in-progress
    done: topics/done
    failed: topics/failed
    lock: topics/.claim.lock.d
    parked: [.release-tmp., .requeue-tmp.]
    retry_tag: __retry-{epoch}-orphaned
    park_after: 3
    takes: T*.md
    refuses: ["*[!A-Za-z0-9_.-]*", "*[Pp]hase*", "*[Ii]gnore*"]
    refuses_symlinks: true
    longest_name: 200
    manifest: {file: state/manifest.json, count: topic_count, id_prefix: T, id_digits: 3}
    filled_when: {current_step: [discover]}
    worked_when: {current_step: [analyze]}
    start: bash {plugin}/bin/launch-terminal.sh {run}

locks:
  - path: state.json.lock.d
    owner: {pid_file: holder.pid, workers: [state]}
    repair: remove
  - path: topics/.claim.lock.d
    owner: {pid_file: holder.pid, workers: [claim]}
    repair: remove

claims:
  - path: topics/in-progress/*.md
    repair: requeue

drafts:
  - path: [".state.inc.??????", ".state.dec.??????", ".state.set.??????", ".state.checkpoint.??????"]
    owner: {workers: [state]}
    stale_after: 0s
    repair: set-aside

counters:
  - {name: topics_total, files: [topics/done, topics/failed, topics/pending, topics/in-progress]}
  - {name: topics_done, files: topics/done}
  - {name: topics_failed, files: topics/failed}
  - {name: topics_pending, files: topics/pending}
  - {name: topics_in_progress, files: topics/in-progress}
  - {name: findings_passed, passed_verdicts: true}

sums:
  - total: topics_total
    parts: [topics_done, topics_failed, topics_pending, topics_in_progress]

prepared:
  - path: state/schemas.json
    advice: >-
      no topic was ever claimed, so run /ultra-analyzer:discover-topics again on an emptied topics/pending
    advice_once_claimed: >-
      sample the schemas anew into state/schemas.json with the connector's sample_schema;
      a second discover would number its topics from T001 again

verdicts:
  findings: findings/*.md
  files: validation/findings/*.json
  advice: run the validator, /ultra-analyzer:validate-finding, on these findings

gates:
  field: ultra_gates
  reports: {pre-discover: validation/gate1-*.md, pre-synthesize: validation/gate2-*.md}

connector:
  file: connector.md
  sections: [enumerate, sample_schema, execute_query, resolve_refs, citation_anchor, forbidden_fields]
  supplied: [CLAUDE_PLUGIN_ROOT, CLAUDE_PLUGIN_DATA, CLAUDE_PROJECT_DIR, ARGUMENTS]
  smoke_script: bin/adapter.sh
  smoke_argument: enumerate
  unused_when: {current_step: [done]}
  advice: write connector.md with /ultra-analyzer:connector-init, or from the plugin's templates/connectors/

workers:
  - {name: launcher, role: launcher, script: launch-terminal.sh}
  - name: agent
    role: agent
    argument: <<TOPIC_PATH_BEGIN>>{path}<<TOPIC_PATH_END>>
    raises: [findings_passed]
  - name: claim
    role: claimer
    script: claim.sh
    raises: [topics_in_progress]
    lowers: [topics_pending]
  - name: release
    role: mover
    script: release.sh
    raises: [topics_done, topics_failed, topics_pending]
    lowers: [topics_in_progress]
  - name: requeue
    role: mover
    script: requeue.sh
    raises: [topics_pending]
    lowers: [topics_done, findings_passed]
  - {name: state, role: writer, script: state.sh}
  - {name: discover, role: producer, argument: "/ultra-analyzer:discover-topics {path}"}
