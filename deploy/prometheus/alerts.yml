# A client's own mistakes, such as INVALID_ARGUMENT, raise no alert.
groups:
  - name: spectrad
    rules:
      - alert: SpectradDown
        expr: up{job="spectrad"} == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: SpectradAbsent
        expr: absent(up{job="spectrad"})
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Prometheus finds no server.

      - alert: SpectradBalancerEmpty
        expr: haproxy_backend_active_servers{proxy="replicas"} == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "HAProxy at {{ $labels.instance }} has no healthy server."

      # Of the server's counters, only this one is sure to rise between two restarts.
      - alert: SpectradRestarting
        expr: resets(exposer_scrapes_total{job="spectrad"}[15m]) >= 3
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} keeps restarting. Look for a failed device or an OOM kill."

      - alert: SpectradInternalErrors
        expr: sum without (code, method) (increase(spectrad_requests_total{code="INTERNAL"}[10m])) > 0
        labels:
          severity: critical
        annotations:
          summary: "A plan or a device has failed on {{ $labels.instance }}. Read its log."

      - alert: SpectradOverloaded
        expr: |
          sum without (code, method) (rate(spectrad_requests_total{code="UNAVAILABLE"}[2m]))
            /
          sum without (code, method) (rate(spectrad_requests_total{method!="Health"}[2m]))
            > 0.05
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.instance }} turns away {{ $value | humanizePercentage }} of its requests.
            Add servers, or raise --memory_budget_bytes.

      - alert: SpectradSlowQueue
        expr: histogram_quantile(0.99, rate(spectrad_queue_seconds_bucket[2m])) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "One request in 100 waits over a second on {{ $labels.instance }}. Add servers."

      # With a GPU, the idle server and cuFFT's code take about half of this allowance.
      - alert: SpectradOverBudget
        expr: process_resident_memory_bytes{job="spectrad"} - spectrad_memory_budget_bytes > 2 * 2^30
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} holds over 2 GiB more than its memory budget."

      - alert: SpectradTooManyConnections
        expr: increase(spectrad_connections_closed_total[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} closes idle connections for room. Its log says why."

      - alert: SpectradPlanChurn
        expr: rate(spectrad_plan_cache_evictions_total[5m]) > 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} keeps rebuilding plans. Have clients use fewer lengths."
