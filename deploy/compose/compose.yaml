# Backends for trying runprobe on one machine. They listen on loopback, ask for no login and keep
# nothing once removed. runprobe itself runs on the host: see docs/operations.md.
name: runprobe

services:
  collector:
    image: otel/opentelemetry-collector-contrib:0.165.0
    command: ["--config=/etc/runprobe/collector.yaml"]
    volumes:
      - ../collector/collector.yaml:/etc/runprobe/collector.yaml:ro
    ports:
      - 127.0.0.1:4317:4317
      - 127.0.0.1:4318:4318
    depends_on: [jaeger]

  jaeger:
    image: jaegertracing/jaeger:2.12.0
    ports:
      - 127.0.0.1:16686:16686

  prometheus:
    image: prom/prometheus:v2.42.0
    command:
      - --config.file=/etc/runprobe/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --enable-feature=exemplar-storage
    volumes:
      - ../prometheus:/etc/runprobe:ro
    ports:
      - 127.0.0.1:9090:9090

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Editor
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    volumes:
      - ./grafana-datasources.yaml:/etc/grafana/provisioning/datasources/runprobe.yaml:ro
      - ./grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/runprobe.yaml:ro
      - ../grafana:/etc/runprobe:ro
    ports:
      - 127.0.0.1:3000:3000
