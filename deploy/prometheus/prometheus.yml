# Scrapes the services of compose.yaml. The alerts and the dashboard look for the job "spectrad".
global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: spectrad
    static_configs:
      - targets: ["spectrad:9464"]
    # One target for each replica, and none without that profile. The dot keeps the host's search
    # domains out of the lookup.
    dns_sd_configs:
      - names: [replica.]
        type: A
        port: 9464
        refresh_interval: 15s

  - job_name: haproxy
    # Without the many series of each server's slot, used or not.
    params:
      scope: [global, frontend, backend]
    dns_sd_configs:
      - names: [haproxy.]
        type: A
        port: 8405
        refresh_interval: 15s
