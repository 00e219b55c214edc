# An OpenTelemetry Collector (contrib) for runprobe: spans to Jaeger or Tempo, metrics for Prometheus
# to scrape. For Tempo, change only the endpoint of otlp_grpc/traces.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 0.0.0.0:4317
      http:
        endpoint: 0.0.0.0:4318

processors:
  # Near the limit, agents are told to try again later. Keep it at 80% of the container's.
  memory_limiter:
    check_interval: 1s
    limit_mib: 1600

exporters:
  otlp_grpc/traces:
    endpoint: jaeger:4317
    tls:
      insecure: true
    # An agent hears of success only once the backend has answered so. Until then the spans wait on
    # its disk, which outlasts an outage or a restart as a queue in this process would not.
    # Jaeger answers before it stores, unless it is given jaeger.yaml, beside this file.
    sending_queue:
      enabled: false
    retry_on_failure:
      enabled: false
    # Longer than an agent waits. At the default of 5 s, a slow backend would never get a batch.
    timeout: 25s

  prometheus:
    endpoint: 0.0.0.0:8889
    # One scrape holds every node's series. Match this with Prometheus's scrape_timeout.
    write_timeout: 55s
    # The same names and labels as on an agent's own /metrics.
    translation_strategy: UnderscoreEscapingWithSuffixes
    without_scope_info: true
    # Only this format carries exemplars.
    enable_open_metrics: true
    # How long a silent agent's last values are served. The alert rules count on it.
    metric_expiration: 5m

service:
  pipelines:
    # No sampler: a trace is a whole run, and a report adds up its spans. No batch processor: agents
    # batch, and it would answer before the backend has. No k8sattributes: it would find the agent's
    # pod, not the run's.
    traces/runprobe:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_grpc/traces]
    metrics/runprobe:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [prometheus]
