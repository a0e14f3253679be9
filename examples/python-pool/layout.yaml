version: 1
name: python-pool
state: {file: progress.json, lock: {flock: progress.lock}, counters: .}
queues:
  - {noun: job, items: "*.json", pending: inbox, in_progress: "processing/*", done: out}
claims:
  - path: processing/*/*.json
    owner: {pid_in_path: '^processing/(?<host>.+)-(?<pid>\d+)/'}
    repair: requeue
drafts:
  - {path: progress.*.tmp, owner: {pid_in_name: '\.(?<pid>\d+)\.'}, repair: set-aside}
counters:
  - {name: total, files: [inbox, "processing/*", out]}
  - {name: left, files: [inbox, "processing/*"]}
  - {name: done, files: out}
sums:
  - {total: total, parts: [left, done]}
workers:
  - {name: pool, script: pool.py}
