# Every API reports the whole service, so each rule takes the `max` over APIs, never their sum.
groups:
  - name: skerry
    rules:
      - alert: SkerryDown
        expr: absent(up{job="skerry"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No API serves metrics. Check the API, its database and the scraper's token.

      - alert: SkerryBeatSilent
        expr: >-
          max(up{job="skerry"}) == 1
          unless time() - max(skerry_beat_last_seen_timestamp_seconds) < 120
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No beat is running, so jobs stay queued and schedules do not fire.

      - alert: SkerryQueueWithoutWorkers
        expr: >-
          max by (queue) (skerry_queue_age_seconds) > 0
          unless max by (queue) (skerry_workers) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Work waits in the queue {{ $labels.queue }}, which has no worker.

      - alert: SkerryQueueSlow
        expr: >-
          max by (queue) (skerry_queue_age_seconds) > 1800
          and max by (queue) (skerry_workers) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A job in the queue {{ $labels.queue }} has had no turn for half an hour.

      - alert: SkerryItemsFailing
        expr: >-
          max by (device) (increase(skerry_items_total{status="failed"}[15m])) >= 20
          and max by (device) (increase(skerry_items_total{status="failed"}[15m]))
          > 0.1 * sum by (device) (max by (device, status) (increase(skerry_items_total[15m])))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: More than a tenth of the items on {{ $labels.device }} fail.

      - alert: SkerryJobFailed
        expr: max(increase(skerry_jobs_ended_total{state="failed"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A job failed in the last half hour. `skerry jobs` lists it.

      - alert: SkerryScheduleLate
        expr: time() - max by (schedule) (skerry_schedule_next_run_timestamp_seconds) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The schedule {{ $labels.schedule }} is overdue.

      # 26 hours suits nightly runs. A paused schedule has no next run. One that has never succeeded
      # counts from when it was first seen.
      - alert: SkerryScheduleStale
        expr: >-
          max by (schedule) (skerry_schedule_next_run_timestamp_seconds)
          and max by (schedule) (
            last_over_time(skerry_schedule_next_run_timestamp_seconds[1d] offset 26h)
          )
          unless time() - max by (schedule) (skerry_schedule_last_success_timestamp_seconds)
          < 26 * 3600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The schedule {{ $labels.schedule }} has not succeeded for 26 hours.

      - alert: SkerryNightWrong
        expr: >-
          max by (schedule, state) (skerry_schedule_last_day_state{state=~"failed|empty|warning"})
          == 1
        labels: {severity: warning}
        annotations:
          summary: The last day of the schedule {{ $labels.schedule }} ended as {{ $labels.state }}.

      # The last day has the alert above. This is for one that failed when it was run again.
      - alert: SkerryDayFailed
        expr: >-
          max by (schedule) (skerry_schedule_days{state="failed"})
          > max by (schedule) (skerry_schedule_last_day_state{state="failed"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: An earlier day of the schedule {{ $labels.schedule }} has failed.

      # Its tick was not fired, or was skipped, or its run waits behind one that is stuck.
      - alert: SkerryNightNotStarted
        expr: max by (schedule) (skerry_schedule_unstarted_seconds) > 3600
        labels: {severity: warning}
        annotations:
          summary: A run of the schedule {{ $labels.schedule }} has not started for an hour.
