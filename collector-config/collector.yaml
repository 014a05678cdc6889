# Sends feedback, its deletions and every trace to otel-feedback, beside the backend that you have.
# The Collector keeps ports 4317 and 4318, so start the server on others:
#   otel-feedback serve --grpc-port 14317 --http-port 14318
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:COLLECTOR_GRPC_ENDPOINT:-127.0.0.1:4317}
      http:
        endpoint: ${env:COLLECTOR_HTTP_ENDPOINT:-127.0.0.1:4318}

processors:
  # The filter drops what matches, which here is every log record that is not feedback.
  filter/feedback:
    error_mode: ignore
    log_conditions:
      - >-
        not IsMatch(
          Concat([log.event_name, log.attributes["otel.event.name"], log.attributes["event.name"]], " "),
          "gen_ai\\.evaluation\\.result|feedback\\.deleted"
        )

exporters:
  # Your present backend.
  otlp_http/backend:
    endpoint: ${env:BACKEND_ENDPOINT}

  otlp_grpc/feedback:
    endpoint: ${env:OTEL_FEEDBACK_ENDPOINT:-127.0.0.1:14317}
    tls:
      insecure: true  # remove once the server has a `tls` section
    headers:
      authorization: Bearer ${env:OTEL_FEEDBACK_KEY:-none}  # a server without keys ignores it
    compression: gzip  # the server reads neither zstd nor snappy
    timeout: 30s
    retry_on_failure:
      initial_interval: 1s
      max_interval: 10s
      max_elapsed_time: 0  # the default gives up after five minutes
    sending_queue:
      storage: file_storage
      queue_size: 100000  # requests, for each signal
      num_consumers: 4

extensions:
  file_storage:
    directory: ${env:COLLECTOR_QUEUE_DIR:-./collector-queue}
    create_directory: true
    directory_permissions: "0700"
    fsync: true

service:
  extensions: [file_storage]
  pipelines:
    # Any sampling belongs in this pipeline alone: nobody knows yet which trace will be rated.
    traces/backend:
      receivers: [otlp]
      exporters: [otlp_http/backend]
    logs/backend:
      receivers: [otlp]
      exporters: [otlp_http/backend]
    traces/feedback:
      receivers: [otlp]
      exporters: [otlp_grpc/feedback]
    logs/feedback:
      receivers: [otlp]
      processors: [filter/feedback]
      exporters: [otlp_grpc/feedback]
