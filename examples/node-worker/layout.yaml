version: 1
name: node-worker
recognise: {all: jobs}
locks:
  - {path: claim.lock, owner: {pid_in_content: '^(?<host>.+):(?<pid>\d+)$'}, repair: remove}
claims:
  - path: jobs/*.json
    where: {status: running}
    owner: {pid_field: pid, host_field: host}
    repair: {set: {status: queued}, unset: [pid, host]}
drafts:
  - {path: jobs/*.tmp, owner: {pid_in_name: '\.(?<pid>\d+)\.tmp$'}, repair: set-aside}
