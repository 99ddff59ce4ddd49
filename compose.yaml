# Tierwise with Prometheus and Grafana, reachable from this machine only. See docs/operations.md.
name: tierwise

services:
  tierwise:
    build: .
    ports: ["127.0.0.1:8787:8787"]
    environment:
      TIERWISE_ADMIN_TOKEN: ${TIERWISE_ADMIN_TOKEN:?set it to 16 or more characters, the password of the inspector}
      # Passed on only if they are set.
      TIERWISE_UPSTREAM:
      TIERWISE_BUDGET:
      TIERWISE_SHADOW:
      TIERWISE_SINGLE_USER:
    volumes: ["archive:/data"]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 130s  # the proxy gives open streams two minutes
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./config/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./config/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it to the password of the Grafana user admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/tierwise.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    volumes:
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    depends_on: [prometheus]
    restart: unless-stopped

volumes:
  archive:
  prometheus:
  grafana:
