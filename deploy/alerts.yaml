groups:
  - name: health
    rules:
      - alert: HealthSumBroken
        expr: health_run_sum_broken == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The counters of run {{ $labels.run }} do not add up
      - alert: HealthKeeperNeedsOperator
        expr: health_keeper_needs_operator == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The keeper of run {{ $labels.run }} needs a person, has given up or was killed
      # A paused keeper starts its workers again by itself.
      - alert: HealthRunStalled
        expr: health_run_stalled == 1 unless ignoring(state) health_keeper_state{state="paused"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Run {{ $labels.run }} has items left and no worker
      - alert: HealthRunFailed
        expr: health_run_state{state="failed"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The pipeline says that run {{ $labels.run }} has failed
      - alert: HealthFailureStreak
        expr: health_run_failure_streak == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The items of run {{ $labels.run }} keep failing
      - alert: HealthWorkerStuck
        expr: health_worker_stuck == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Worker {{ $labels.worker }} is stuck
      - alert: HealthWorkerCrashed
        expr: health_worker_crashed == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Worker {{ $labels.worker }} has crashed or was given up
      # The second half needs the scrape job to be named health.
      - alert: HealthSnapshotStale
        expr: time() - health_snapshot_timestamp_seconds > 300 or up{job="health"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: health on {{ $labels.instance }} gives no current snapshot {{ $labels.path }}{{ $labels.target }}
