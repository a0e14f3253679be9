version: 1
thresholds:
  orphan_after: 45m
  lock_stale_after: 40s
  lock_critical_after: 20m
  slow_after: 11m
  stuck_after: 31m
  smoke_timeout: 90s
  least_disk_percent: 0
skip: [connector, dependencies]
ignore: no-worker
checks:
  - {id: mine, title: my check, command: [sh, -c, "echo []"], timeout: 30s}
concurrency: 2
targets:
  - name: tools
    type: mcp
    endpoint: http://127.0.0.1:8731/mcp
    mcp:
      oauth: {issuer: "http://127.0.0.1:8731", client_id: doctor, grant: refresh_token, refresh_token_env: REFRESH, token_file: token.json}
