# promtool test rules deploy/monitoring/alerts_test.yaml
# Each case also has a near miss, which must stay quiet.
rule_files: [alerts.yaml]
tests:
  - name: down only once the last replica is
    interval: 1m
    input_series:
      - {series: 'up{job="berth", instance="a"}', values: 0x20}
      - {series: 'up{job="berth", instance="b"}', values: 1x9 0x10}
    alert_rule_test:
      - {alertname: BerthDown, eval_time: 11m}
      - alertname: BerthDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No replica of berth can be scraped. Scheduling stops while it is down.}

  - name: not ready, unless some probes pass
    interval: 1m
    input_series:
      - {series: 'berth_http_requests_total{job="berth", instance="a", route="/readyz", code="200"}', values: 60x10}
      - {series: 'berth_http_requests_total{job="berth", instance="a", route="/readyz", code="503"}', values: 0+6x10}
      - {series: 'berth_http_requests_total{job="berth", instance="b", route="/readyz", code="200"}', values: 0+5x10}
      - {series: 'berth_http_requests_total{job="berth", instance="b", route="/readyz", code="503"}', values: 0+1x10}
    alert_rule_test:
      - alertname: BerthNotReady
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: berth, instance: a}
            exp_annotations: {summary: a fails every readiness probe.}

  - name: a stale mirror, but not a blip
    interval: 1m
    input_series:
      - {series: 'berth_mirror_age_seconds{job="berth", instance="a"}', values: 0.2 5+60x4}
      - {series: 'berth_mirror_age_seconds{job="berth", instance="b"}', values: 0.2 0.4 0.1 0.3 8}
    alert_rule_test:
      - alertname: BerthMirrorStale
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, job: berth, instance: a}
            exp_annotations: {summary: a has lost touch with the store.}

  - name: errors and overload are failures, and a refusal is not
    interval: 1m
    input_series:
      - {series: 'berth_http_requests_total{job="berth", method="POST", code="200"}', values: 0+80x20}
      - {series: 'berth_http_requests_total{job="berth", method="POST", code="503"}', values: 0+10x20}
      - {series: 'berth_http_requests_total{job="berth", method="POST", code="429"}', values: 0+10x20}
      - {series: 'berth_http_requests_total{job="berth", method="GET", code="200"}', values: 0+1000x20}
      - {series: 'berth_http_requests_total{job="full", method="POST", code="409"}', values: 0+99x20}
      - {series: 'berth_http_requests_total{job="full", method="POST", code="503"}', values: 0+1x20}
    alert_rule_test:
      - alertname: BerthRequestsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: berth}
            exp_annotations: {summary: 20% of scheduling calls fail.}

  - name: a slow route, but not a long poll
    interval: 1m
    input_series:
      - {series: 'berth_http_request_duration_seconds_bucket{job="berth", method="POST", route="/extender/bind", le="1"}', values: 0+90x20}
      - {series: 'berth_http_request_duration_seconds_bucket{job="berth", method="POST", route="/extender/bind", le="5"}', values: 0+100x20}
      - {series: 'berth_http_request_duration_seconds_bucket{job="berth", method="POST", route="/extender/bind", le="+Inf"}', values: 0+100x20}
      - {series: 'berth_http_request_duration_seconds_bucket{job="berth", method="POST", route="/v1/reserve", le="1"}', values: 0+999x20}
      - {series: 'berth_http_request_duration_seconds_bucket{job="berth", method="POST", route="/v1/reserve", le="+Inf"}', values: 0+1000x20}
      - {series: 'berth_http_request_duration_seconds_bucket{job="berth", method="GET", route="/v1/queue/{namespace}/{name}", le="10"}', values: 0x20}
      - {series: 'berth_http_request_duration_seconds_bucket{job="berth", method="GET", route="/v1/queue/{namespace}/{name}", le="+Inf"}', values: 0+1x20}
    alert_rule_test:
      - alertname: BerthRequestsSlow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: berth, route: /extender/bind}
            exp_annotations: {summary: The slowest 1% of calls to /extender/bind take more than a second.}

  - name: expiries that are both many and a large share
    interval: 1m
    input_series:
      - {series: 'berth_expiries_total{job="berth"}', values: 0+2x60}
      - {series: 'berth_grants_total{job="berth"}', values: 0+10x60}
      - {series: 'berth_expiries_total{job="busy"}', values: 0+2x60}
      - {series: 'berth_grants_total{job="busy"}', values: 0+100x60}
      - {series: 'berth_expiries_total{job="quiet"}', values: 0+0.1x60}
      - {series: 'berth_grants_total{job="quiet"}', values: 0+0.1x60}
    alert_rule_test:
      - alertname: BerthHoldsExpiring
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, job: berth}
            exp_annotations: {summary: "Many holds run out, rather than land or be released."}

  - name: victims add up over the replicas
    interval: 1m
    input_series:
      - {series: 'berth_victim_replicas_total{job="berth", instance="a"}', values: 0x19 60x30}
      - {series: 'berth_victim_replicas_total{job="berth", instance="b"}', values: 0x24 60x25}
    alert_rule_test:
      - {alertname: BerthPreemptionSurge, eval_time: 24m}
      - alertname: BerthPreemptionSurge
        eval_time: 26m
        exp_alerts:
          - exp_labels: {severity: warning, job: berth}
            exp_annotations: {summary: More than 100 replicas were chosen as victims in 15 minutes.}
      - {alertname: BerthPreemptionSurge, eval_time: 45m}

  - name: a queue that never empties, counted once
    interval: 1m
    input_series:
      - {series: 'berth_queue_depth{job="berth", instance="a"}', values: 3x70}
      - {series: 'berth_queue_depth{job="berth", instance="b"}', values: 3x70}
      - {series: 'berth_queue_depth{job="moving", instance="c"}', values: 9x30 0 9x40}
    alert_rule_test:
      - alertname: BerthQueueNotDraining
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: info, job: berth}
            exp_annotations: {summary: The queue has not been empty for an hour. Its depth is 3.}

  - name: a role that was not updated
    interval: 1m
    input_series:
      - {series: 'berth_missing_rights{job="berth", resource="deployments.apps"}', values: 1x15}
      - {series: 'berth_missing_rights{job="berth", resource="jobs.batch"}', values: 0x15}
    alert_rule_test:
      - alertname: BerthLacksRights
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: berth, resource: deployments.apps}
            exp_annotations: {summary: "berth may not list and watch deployments.apps, and does without them."}

  - name: a member that one replica cannot watch
    interval: 1m
    input_series:
      - {series: 'berth_member_up{job="berth", instance="a", cluster="east"}', values: 0x15}
      - {series: 'berth_member_up{job="berth", instance="b", cluster="east"}', values: 1x15}
      - {series: 'berth_member_up{job="berth", instance="a", cluster="west"}', values: 1x9 0x5}
    alert_rule_test:
      - alertname: BerthMemberUnwatched
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: berth, cluster: east}
            exp_annotations: {summary: "Member east cannot be watched, so it is judged by its summary."}
