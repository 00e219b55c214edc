# For Jaeger v2, after its own file: jaeger --config yours.yaml --config jaeger.yaml
# Jaeger's sample files have a batch processor, which answers first and then drops what the storage
# does not take. Without it, a failed write reaches the agent, which keeps the spans. If you need
# your other processors, take out only that one instead.
service:
  pipelines:
    traces:
      processors: []
