# Values for the Helm chart of prometheus-adapter, which hands the autoscaler its metric.
rules:
  custom:
    # Seconds waited in each second are the mean number of waiting requests, by Little's law.
    - seriesQuery: spectrad_queue_seconds_sum{namespace!="",pod!=""}
      resources:
        overrides:
          namespace: { resource: namespace }
          pod: { resource: pod }
      name:
        matches: ^spectrad_queue_seconds_sum$
        as: spectrad_waiting_requests
      metricsQuery: sum by (<<.GroupBy>>) (rate(<<.Series>>{<<.LabelMatchers>>}[1m]))
