# A server on the CPU; compose.gpu.yaml gives it the GPU. The profiles are monitoring, replicas and
# load-test. Every port is published on loopback only. See docs/deployment.md.
name: spectrad

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-server: &server
  <<: *confined
  build:
    context: ..
    target: cpu
  # Builds the image only if it is missing, or for `up --build`. No registry has our image.
  pull_policy: never
  # More than the drain's delay, its timeout (25 s), and a few seconds for closing.
  stop_grace_period: ${SPECTRAD_STOP_GRACE_PERIOD:-40s}

x-settings: &settings
  # [::] is every address, whether the network has IPv4, IPv6 or both.
  SPECTRAD_LISTEN: "[::]:50051"
  SPECTRAD_METRICS_LISTEN: "[::]:9464"
  SPECTRAD_DEVICE: ${SPECTRAD_DEVICE:-cpu}
  # These reach the server only if they are set. It would refuse an empty one.
  SPECTRAD_MEMORY_BUDGET_BYTES:
  SPECTRAD_MAX_MESSAGE_BYTES:
  SPECTRAD_MAX_REQUEST_COST:
  SPECTRAD_DRAIN_DELAY:
  SPECTRAD_DRAIN_TIMEOUT:

services:
  spectrad:
    <<: *server
    image: spectrad:cpu
    environment:
      <<: *settings
      # Other containers mount the volume, and dial local:/run/spectrad/socket.
      SPECTRAD_LOCAL_SOCKET: ${SPECTRAD_LOCAL_SOCKET:-/run/spectrad/socket}
    volumes:
      - socket:/run/spectrad
    ports: ["127.0.0.1:${SPECTRAD_PORT:-50051}:50051"]

  replica:
    <<: *server
    profiles: [replicas]
    # Two services that build under one name can collide.
    image: spectrad-replica:cpu
    environment:
      <<: *settings
      # No client shares a replica's network or its files.
      SPECTRAD_LOCAL_SOCKET: "off"
      # By default each would take half of the machine.
      SPECTRAD_MEMORY_BUDGET_BYTES: ${SPECTRAD_MEMORY_BUDGET_BYTES:-1073741824}
      # Time for HAProxy's health check to see that the replica is stopping.
      SPECTRAD_DRAIN_DELAY: ${SPECTRAD_DRAIN_DELAY:-2s}
    deploy:
      replicas: 3

  haproxy:
    <<: *confined
    profiles: [replicas]
    image: haproxy:3.2.26-alpine
    depends_on:
      replica:
        condition: service_healthy
    command: [haproxy, -f, /config/haproxy.cfg, -f, /config/metrics.cfg]
    volumes:
      - ./haproxy/haproxy.cfg:/config/haproxy.cfg:ro
      - ./prometheus/haproxy-metrics.cfg:/config/metrics.cfg:ro
    ports: ["127.0.0.1:${HAPROXY_PORT:-50052}:50051"]
    stop_grace_period: ${SPECTRAD_STOP_GRACE_PERIOD:-40s}

  prometheus:
    <<: *confined
    profiles: [monitoring]
    image: prom/prometheus:v3.5.3
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]

  grafana:
    <<: *confined
    profiles: [monitoring]
    image: grafana/grafana:12.4.3
    depends_on: [prometheus]
    environment:
      # Anyone who reaches the port can look. There is no account, and so no default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/spectrad.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    volumes:
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    tmpfs: [/tmp]
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]

  ghz:
    <<: *confined
    profiles: [load-test]
    image: ghcr.io/bojand/ghz:0.121.0
    restart: "no"
    depends_on:
      spectrad:
        condition: service_healthy
    # Not a command, so that `run ghz --rps 500` adds to it.
    entrypoint:
      - /ghz
      - --config=/scenarios/${GHZ_SCENARIO:-small-fft}.toml
      - ${GHZ_TARGET:-spectrad}:50051
    volumes:
      - ./ghz:/scenarios:ro

volumes:
  socket:
  prometheus:
  grafana:
