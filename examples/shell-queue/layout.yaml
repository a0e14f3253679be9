version: 1
name: shell-queue
recognise: {all: [counts.json, todo]}
state: {file: counts.json, lock: counts.lock, counters: .}
queues:
  - {noun: job, items: "*.job", pending: todo, in_progress: doing, done: done, lock: counts.lock}
locks:
  - {path: counts.lock, owner: {pid_file: pid, workers: worker}, repair: remove}
claims:
  - {path: doing/*.job, repair: requeue}
drafts:
  - {path: counts.json.new, owner: {workers: worker}, stale_after: 0s, repair: set-aside}
counters:
  - {name: total, files: [todo, doing, done]}
  - {name: left, files: [todo, doing]}
  - {name: finished, files: done}
sums:
  - {total: total, parts: [left, finished]}
paired:
  - {each: done/*.job, needs: "out/{id}.txt"}
workers:
  - {name: worker, script: worker.sh}
