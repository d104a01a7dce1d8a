# The gateway, Prometheus and Grafana. docs/guides/deploy.md lists the variables to set.
#   docker compose -f config/compose.yaml up --build
name: llm-gateway

services:
  gateway:
    build: ..
    command: [serve, --config, /etc/llm-gateway/gateway.yaml, --host, 0.0.0.0, --port, "8080"]
    environment:
      GATEWAY_API_KEY: ${GATEWAY_API_KEY:?choose a key for your clients}
      GATEWAY_ADMIN_KEY: ${GATEWAY_ADMIN_KEY:?choose a key for /metrics, /status and drain}
      OPENAI_API_KEY: ${OPENAI_API_KEY:?compose/gateway.yaml uses it}
      ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:?compose/gateway.yaml uses it}
    ports: ["127.0.0.1:8080:8080"]
    volumes:
      - ./compose:/etc/llm-gateway:ro # the folder: a mounted file would miss an editor's rename
      - spend:/var/lib/llm-gateway
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 35s # longer than server.shutdown_grace
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    secrets: [gateway_admin_key]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:11.6.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for the admin user of Grafana}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/gateway.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

secrets:
  gateway_admin_key: {environment: GATEWAY_ADMIN_KEY}

volumes:
  spend:
  prometheus:
  grafana:
