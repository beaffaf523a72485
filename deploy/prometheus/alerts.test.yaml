# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 5m

tests:
  - name: one API of two is enough
    interval: 1m
    input_series:
      - {series: 'up{job="skerry", instance="a"}', values: 0x30}
      - {series: 'up{job="skerry", instance="b"}', values: 1x15 0x15}
    alert_rule_test:
      - {alertname: SkerryDown, eval_time: 15m}
      - alertname: SkerryDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No API serves metrics. Check the API, its database and the scraper's token.
      - {alertname: SkerryBeatSilent, eval_time: 30m}  # Nothing is known of beat by then.
      - &beat-silent
        alertname: SkerryBeatSilent
        eval_time: 15m  # No beat has ever reported.
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No beat is running, so jobs stay queued and schedules do not fire.

  - name: beat stops after ten minutes
    interval: 1m
    input_series:
      - {series: 'up{job="skerry"}', values: 1x20}
      - {series: skerry_beat_last_seen_timestamp_seconds, values: 0+60x10 600x10}
    alert_rule_test:
      - {alertname: SkerryBeatSilent, eval_time: 10m}
      - {<<: *beat-silent, eval_time: 20m}

  - name: a queue is slow, another has no worker, and an empty one needs none
    interval: 1m
    input_series:
      - {series: 'skerry_queue_age_seconds{queue="cpu"}', values: 0+60x45}
      - {series: 'skerry_workers{queue="cpu"}', values: 2x45}
      - {series: 'skerry_queue_age_seconds{queue="cuda"}', values: 0+60x45}
      - {series: 'skerry_workers{queue="cuda"}', values: 0x45}
      - {series: 'skerry_queue_age_seconds{queue="npu"}', values: 0x45}
      - {series: 'skerry_workers{queue="npu"}', values: 0x45}
    alert_rule_test:
      - {alertname: SkerryQueueWithoutWorkers, eval_time: 5m}
      - alertname: SkerryQueueWithoutWorkers
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, queue: cuda}
            exp_annotations: {summary: "Work waits in the queue cuda, which has no worker."}
      - {alertname: SkerryQueueSlow, eval_time: 30m}
      - alertname: SkerryQueueSlow
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, queue: cpu}
            exp_annotations: {summary: A job in the queue cpu has had no turn for half an hour.}

  - name: failures count when they are many and a large share, however many APIs report them
    interval: 1m
    input_series:
      - {series: 'skerry_items_total{device="cuda", status="ok", instance="a"}', values: 0+80x25}
      - {series: 'skerry_items_total{device="cuda", status="ok", instance="b"}', values: 0+80x25}
      - {series: 'skerry_items_total{device="cuda", status="failed", instance="a"}', values: 0+12x25}
      - {series: 'skerry_items_total{device="cuda", status="failed", instance="b"}', values: 0+12x25}
      - {series: 'skerry_items_total{device="cpu", status="ok"}', values: 0+950x25}
      - {series: 'skerry_items_total{device="cpu", status="failed"}', values: 0+50x25}
      - {series: 'skerry_items_total{device="npu", status="failed"}', values: 0+1x25}
    alert_rule_test:
      - alertname: SkerryItemsFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, device: cuda}
            exp_annotations: {summary: More than a tenth of the items on cuda fail.}

  - name: a new failed job counts for half an hour
    interval: 1m
    input_series:
      - {series: 'skerry_jobs_ended_total{state="failed"}', values: 5x11 6x45}
      - {series: 'skerry_jobs_ended_total{state="succeeded"}', values: 0+1x55}
    alert_rule_test:
      - {alertname: SkerryJobFailed, eval_time: 10m}
      - alertname: SkerryJobFailed
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: A job failed in the last half hour. `skerry jobs` lists it.}
      - {alertname: SkerryJobFailed, eval_time: 50m}

  - name: a tick that is due does not fire
    interval: 1m
    input_series:
      - {series: 'skerry_schedule_next_run_timestamp_seconds{schedule="stuck"}', values: 60x25}
      - {series: 'skerry_schedule_next_run_timestamp_seconds{schedule="later"}', values: 9000x25}
    alert_rule_test:
      - {alertname: SkerryScheduleLate, eval_time: 10m}
      - alertname: SkerryScheduleLate
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, schedule: stuck}
            exp_annotations: {summary: The schedule stuck is overdue.}

  - name: stale schedules are those that run, are not new, and do not succeed
    interval: 5m
    input_series:
      - {series: 'skerry_schedule_next_run_timestamp_seconds{schedule="sound"}', values: 1e6x330}
      - {series: 'skerry_schedule_last_success_timestamp_seconds{schedule="sound"}', values: 0+300x330}
      - {series: 'skerry_schedule_next_run_timestamp_seconds{schedule="broken"}', values: 1e6x330}
      - {series: 'skerry_schedule_last_success_timestamp_seconds{schedule="broken"}', values: 60x330}
      - {series: 'skerry_schedule_next_run_timestamp_seconds{schedule="never"}', values: 1e6x330}
      - {series: 'skerry_schedule_last_success_timestamp_seconds{schedule="never"}', values: 0x330}
      - {series: 'skerry_schedule_next_run_timestamp_seconds{schedule="new"}', values: _x300 1e6x30}
      - {series: 'skerry_schedule_last_success_timestamp_seconds{schedule="paused"}', values: 60x330}
    alert_rule_test:
      - {alertname: SkerryScheduleStale, eval_time: 25h}
      - alertname: SkerryScheduleStale
        eval_time: 27h
        exp_alerts:
          - exp_labels: {severity: warning, schedule: broken}
            exp_annotations: {summary: The schedule broken has not succeeded for 26 hours.}
          - exp_labels: {severity: warning, schedule: never}
            exp_annotations: {summary: The schedule never has not succeeded for 26 hours.}

  - name: a night is wrong, an earlier day has failed, and a run does not start
    interval: 5m
    input_series:
      - {series: 'skerry_schedule_last_day_state{schedule="a", state="succeeded"}', values: 1x20}
      - {series: 'skerry_schedule_last_day_state{schedule="a", state="failed"}', values: 0x20}
      - {series: 'skerry_schedule_days{schedule="a", state="failed"}', values: 1x20}
      - {series: 'skerry_schedule_last_day_state{schedule="b", state="failed"}', values: 0x3 1x17}
      - {series: 'skerry_schedule_days{schedule="b", state="failed"}', values: 0x3 1x17}
      - {series: 'skerry_schedule_unstarted_seconds{schedule="a"}', values: 0x20}
      - {series: 'skerry_schedule_unstarted_seconds{schedule="b"}', values: 0+300x20}
    alert_rule_test:
      - {alertname: SkerryNightWrong, eval_time: 10m}
      - alertname: SkerryNightWrong
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, schedule: b, state: failed}
            exp_annotations: {summary: The last day of the schedule b ended as failed.}
      - alertname: SkerryDayFailed
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, schedule: a}
            exp_annotations: {summary: An earlier day of the schedule a has failed.}
      - {alertname: SkerryNightNotStarted, eval_time: 55m}
      - alertname: SkerryNightNotStarted
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, schedule: b}
            exp_annotations: {summary: A run of the schedule b has not started for an hour.}
