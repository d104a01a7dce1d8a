global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: llm-gateway
    authorization:
      type: Bearer
      credentials_file: /run/secrets/gateway_admin_key
    static_configs:
      - targets: ["gateway:8080"] # every replica, never the load balancer in front of them
