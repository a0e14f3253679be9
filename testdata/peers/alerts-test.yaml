rule_files: [../../deploy/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'health_run_sum_broken{run="a"}', values: 0x20 1x20}
      - {series: 'health_run_stalled{run="a"}', values: 0x20 1x20}
      - {series: 'health_run_stalled{run="b"}', values: 1x41}
      - {series: 'health_keeper_state{run="b",state="paused"}', values: 1x41}
      - {series: 'health_keeper_needs_operator{run="a"}', values: 0x20 1x20}
      - {series: 'health_run_state{run="a",state="failed"}', values: 0x20 1x20}
      - {series: 'health_run_state{run="a",state="running"}', values: 1x20 0x20}
      - {series: 'health_run_failure_streak{run="a"}', values: 0x20 1x20}
      - {series: 'health_worker_stuck{worker="w"}', values: 0x20 1x20}
      - {series: 'health_worker_crashed{worker="w"}', values: 0x20 1x20}
      - {series: health_snapshot_timestamp_seconds, values: 0+60x20 1200x20}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 19m, exp_samples: []}
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 39m, exp_samples: [{labels: '{}', value: 8}]}
