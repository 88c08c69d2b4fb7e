apiVersion: 1
providers:
  - name: spectrad
    type: file
    options:
      path: /etc/grafana/dashboards
