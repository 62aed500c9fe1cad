# Prometheus rules for berth. docs/monitoring.md says what to do about each.
# Each fleet is one scrape job. BerthDown takes the job to be named "berth".
groups:
  - name: berth
    rules:
      - alert: BerthDown
        expr: absent(up{job="berth"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of berth can be scraped. Scheduling stops while it is down.

      - alert: BerthNotReady
        expr: |
          sum by (job, instance) (rate(berth_http_requests_total{route="/readyz", code="503"}[3m])) > 0
          unless
          sum by (job, instance) (rate(berth_http_requests_total{route="/readyz", code="200"}[3m])) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} fails every readiness probe."

      - alert: BerthMirrorStale
        # Beyond 3 seconds a replica refuses to decide.
        expr: berth_mirror_age_seconds > 3
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has lost touch with the store."

      - alert: BerthRequestsFailing
        # The calls that decide are all POST, and probes would dilute them.
        expr: |
          sum by (job) (rate(berth_http_requests_total{method="POST", code=~"5..|429"}[5m]))
          / sum by (job) (rate(berth_http_requests_total{method="POST"}[5m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of scheduling calls fail."

      - alert: BerthRequestsSlow
        expr: |
          histogram_quantile(0.99, sum by (job, route, le) (rate(berth_http_request_duration_seconds_bucket{method="POST"}[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The slowest 1% of calls to {{ $labels.route }} take more than a second."

      - alert: BerthHoldsExpiring
        expr: |
          sum by (job) (increase(berth_expiries_total[30m])) > 10
          and
          sum by (job) (rate(berth_expiries_total[30m])) > 0.1 * sum by (job) (rate(berth_grants_total[30m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Many holds run out, rather than land or be released.

      - alert: BerthPreemptionSurge
        expr: sum by (job) (increase(berth_victim_replicas_total[15m])) > 100
        labels: {severity: warning}
        annotations:
          summary: More than 100 replicas were chosen as victims in 15 minutes.

      - alert: BerthQueueNotDraining
        # Every replica reports the same queue.
        expr: max by (job) (berth_queue_depth) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "The queue has not been empty for an hour. Its depth is {{ $value }}."

      - alert: BerthLacksRights
        expr: max by (job, resource) (berth_missing_rights) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "berth may not list and watch {{ $labels.resource }}, and does without them."

      - alert: BerthMemberUnwatched
        expr: min by (job, cluster) (berth_member_up) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Member {{ $labels.cluster }} cannot be watched, so it is judged by its summary."
