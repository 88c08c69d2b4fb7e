# A job for the cluster's Prometheus. It gives the labels that the alerts, the dashboard and the
# adapter's rule look for. ../base/network-policy.yaml says which Prometheus may connect.
scrape_configs:
  - job_name: spectrad
    scrape_interval: 15s
    kubernetes_sd_configs:
      - role: pod
        selectors:
          - { role: pod, label: app.kubernetes.io/name=spectrad }
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_container_port_name, __meta_kubernetes_pod_phase]
        regex: metrics;Running
        action: keep
      - { source_labels: [__meta_kubernetes_namespace], target_label: namespace }
      - { source_labels: [__meta_kubernetes_pod_name], target_label: pod }
