# Sends feedback, its deletions and every trace with its messages to otel-feedback, beside the backend that you have.
# The Collector keeps ports 4317 and 4318, so start the server on others:
#   otel-feedback serve --grpc-port 14317 --http-port 14318
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:COLLECTOR_GRPC_ENDPOINT:-127.0.0.1:4317}
        max_recv_msg_size_mib: 128  # the default, 4, refuses an SDK's ordinary batch of long prompts for good
      http:
        endpoint: ${env:COLLECTOR_HTTP_ENDPOINT:-127.0.0.1:4318}
        max_request_body_size: 134217728  # 128 MiB

processors:
  # The filter drops what matches, which here is every log record that is neither feedback nor a model's messages.
  filter/feedback:
    error_mode: ignore
    log_conditions:
      - >-
        not IsMatch(
          Concat([log.event_name, log.attributes["otel.event.name"], log.attributes["event.name"]], " "),
          "gen_ai\\.(evaluation\\.result|(system|user|assistant|tool)\\.message|choice|client\\.inference\\.operation\\.details|content\\.(prompt|completion))|feedback\\.deleted"
        )

exporters:
  # Your present backend.
  otlp_http/backend:
    endpoint: ${env:BACKEND_ENDPOINT}
    sending_queue:
      batch: {sizer: bytes, min_size: 1, max_size: 20000000}  # lower it if your backend takes less

  otlp_grpc/feedback:
    endpoint: ${env:OTEL_FEEDBACK_ENDPOINT:-127.0.0.1:14317}
    tls:
      insecure: true  # remove once the server has a `tls` section
    headers:
      authorization: Bearer ${env:OTEL_FEEDBACK_KEY:-none}  # a server without keys ignores it
    compression: gzip  # over gRPC the server reads neither zstd nor snappy
    timeout: 30s
    retry_on_failure:
      initial_interval: 1s
      max_interval: 10s
      max_elapsed_time: 0  # the default gives up after five minutes
    sending_queue:
      storage: file_storage
      queue_size: 100000  # requests, for each signal
      num_consumers: 4
      # Large requests are split. A span larger than max_size is dropped, so it is the largest that the server takes.
      batch: {sizer: bytes, min_size: 1, max_size: 33554432}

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
    metrics/backend:
      receivers: [otlp]
      exporters: [otlp_http/backend]
    traces/feedback:
      receivers: [otlp]
      exporters: [otlp_grpc/feedback]
    logs/feedback:
      receivers: [otlp]
      processors: [filter/feedback]
      exporters: [otlp_grpc/feedback]
