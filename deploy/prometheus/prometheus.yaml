# Scrapes the Collector of deploy/collector. To scrape agents instead, see docs/operations.md.
global:
  scrape_interval: 60s
  scrape_timeout: 55s
  evaluation_interval: 60s

rule_files:
  - alerts.yaml

scrape_configs:
  - job_name: runprobe-collector
    # Keeps each agent's own `job` and `instance`.
    honor_labels: true
    static_configs:
      - targets: ["collector:8889"]
