# For `promtool test rules`. Samples are a minute apart, and "a+bxn" is n steps of b from a.
rule_files:
  - alerts.yml

tests:
  - name: A server that stays down alerts; one missed scrape, or another job, does not
    interval: 1m
    input_series:
      - { series: 'up{job="spectrad", instance="down"}', values: 1 1 0 0 0 }
      - { series: 'up{job="spectrad", instance="blip"}', values: 1 1 1 0 1 }
      - { series: 'up{job="other", instance="other"}', values: 0 0 0 0 0 }
    alert_rule_test:
      - { alertname: SpectradDown, eval_time: 2m }
      - alertname: SpectradDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, job: spectrad, instance: down }
            exp_annotations: { summary: down does not answer scrapes. }

  - name: Losing the last server from discovery alerts
    interval: 1m
    input_series:
      - { series: 'up{job="spectrad", instance="first"}', values: 1 stale }
      - { series: 'up{job="spectrad", instance="last"}', values: 1x10 stale }
    alert_rule_test:
      - { alertname: SpectradAbsent, eval_time: 15m }
      - alertname: SpectradAbsent
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: critical, job: spectrad }
            exp_annotations: { summary: Prometheus finds no server. }

  - name: A balancer alerts once its last server is gone
    interval: 1m
    input_series:
      - series: haproxy_backend_active_servers{proxy="replicas", instance="a"}
        values: 3 1 1 0 0
    alert_rule_test:
      - { alertname: SpectradBalancerEmpty, eval_time: 3m }
      - alertname: SpectradBalancerEmpty
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, proxy: replicas, instance: a }
            exp_annotations: { summary: HAProxy at a has no healthy server. }

  - name: Three restarts alert for a while; two do not
    interval: 1m
    input_series:
      - { series: 'exposer_scrapes_total{job="spectrad", instance="a"}', values: 9 0 9 0 9 0+9x25 }
      - { series: 'exposer_scrapes_total{job="spectrad", instance="b"}', values: 9 0 9 0+9x27 }
    alert_rule_test:
      - alertname: SpectradRestarting
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical, job: spectrad, instance: a }
            exp_annotations:
              summary: a keeps restarting. Look for a failed device or an OOM kill.
      - { alertname: SpectradRestarting, eval_time: 20m }

  - name: One internal error alerts for a while; bad requests do not
    interval: 1m
    input_series:
      - series: spectrad_requests_total{instance="a", method="Fft", code="INTERNAL"}
        values: 0x4 1x20
      - series: spectrad_requests_total{instance="b", method="Fft", code="INVALID_ARGUMENT"}
        values: 0+600x25
    alert_rule_test:
      - { alertname: SpectradInternalErrors, eval_time: 4m }
      - alertname: SpectradInternalErrors
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations: { summary: A plan or a device has failed on a. Read its log. }
      - { alertname: SpectradInternalErrors, eval_time: 20m }

  - name: Refusing a tenth alerts, whatever the probes add; 4%, a burst, or idleness does not
    interval: 1m
    input_series:
      - series: spectrad_requests_total{instance="full", method="Fft", code="UNAVAILABLE"}
        values: 0+60x10
      - series: spectrad_requests_total{instance="full", method="TopK", code="OK"}
        values: 0+540x10
      - series: spectrad_requests_total{instance="full", method="Health", code="OK"}
        values: 0+6000x10
      - series: spectrad_requests_total{instance="busy", method="Fft", code="UNAVAILABLE"}
        values: 0+4x10
      - series: spectrad_requests_total{instance="busy", method="Fft", code="OK"}
        values: 0+96x10
      - series: spectrad_requests_total{instance="burst", method="Fft", code="UNAVAILABLE"}
        values: 0x8 900 1800
      - series: spectrad_requests_total{instance="idle", method="Fft", code="UNAVAILABLE"}
        values: 0x10
    alert_rule_test:
      - { alertname: SpectradOverloaded, eval_time: 4m }
      - alertname: SpectradOverloaded
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, instance: full }
            exp_annotations:
              summary: full turns away 10% of its requests. Add servers, or raise --memory_budget_bytes.

  - name: One long wait in 20 alerts; one in 200 does not
    interval: 1m
    input_series:
      - { series: 'spectrad_queue_seconds_bucket{instance="a", le="0.524288"}', values: 0+190x15 }
      - { series: 'spectrad_queue_seconds_bucket{instance="a", le="2.097152"}', values: 0+200x15 }
      - { series: 'spectrad_queue_seconds_bucket{instance="a", le="+Inf"}', values: 0+200x15 }
      - { series: 'spectrad_queue_seconds_bucket{instance="b", le="0.524288"}', values: 0+199x15 }
      - { series: 'spectrad_queue_seconds_bucket{instance="b", le="2.097152"}', values: 0+200x15 }
      - { series: 'spectrad_queue_seconds_bucket{instance="b", le="+Inf"}', values: 0+200x15 }
    alert_rule_test:
      - { alertname: SpectradSlowQueue, eval_time: 9m }
      - alertname: SpectradSlowQueue
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: One request in 100 waits over a second on a. Add servers. }

  - name: 3 GB over the budget alerts; 2 GB does not
    interval: 1m
    input_series:
      - { series: 'process_resident_memory_bytes{job="spectrad", instance="a"}', values: 4e9x5 }
      - { series: 'spectrad_memory_budget_bytes{job="spectrad", instance="a"}', values: 1e9x5 }
      - { series: 'process_resident_memory_bytes{job="spectrad", instance="b"}', values: 4e9x5 }
      - { series: 'spectrad_memory_budget_bytes{job="spectrad", instance="b"}', values: 2e9x5 }
    alert_rule_test:
      - { alertname: SpectradOverBudget, eval_time: 4m }
      - alertname: SpectradOverBudget
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, job: spectrad, instance: a }
            exp_annotations: { summary: a holds over 2 GiB more than its memory budget. }

  - name: A connection that is closed for room alerts; one closed long ago does not
    interval: 1m
    input_series:
      - { series: 'spectrad_connections_closed_total{instance="a"}', values: 0x5 1x20 }
    alert_rule_test:
      - { alertname: SpectradTooManyConnections, eval_time: 20m }
      - alertname: SpectradTooManyConnections
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: a closes idle connections for room. Its log says why. }

  - name: Two evictions a second alert; one in two seconds does not
    interval: 1m
    input_series:
      - { series: 'spectrad_plan_cache_evictions_total{instance="a"}', values: 0+120x25 }
      - { series: 'spectrad_plan_cache_evictions_total{instance="b"}', values: 0+30x25 }
    alert_rule_test:
      - { alertname: SpectradPlanChurn, eval_time: 14m }
      - alertname: SpectradPlanChurn
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: a keeps rebuilding plans. Have clients use fewer lengths. }
