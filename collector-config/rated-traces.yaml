# Sample your backend hard and still keep every trace that got feedback.
# otel-feedback receives all traces, and sends the rated ones back to the `otlp/rated` receiver, past the sampler:
#   otel-feedback serve --grpc-port 14317 --http-port 14318 --config feedback.yaml
# with this in feedback.yaml:
#   exporters:
#     otlp_grpc/backend: {endpoint: "http://127.0.0.1:24317", rated_traces: true}
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:COLLECTOR_GRPC_ENDPOINT:-127.0.0.1:4317}
        max_recv_msg_size_mib: 128  # the default, 4, refuses an SDK's ordinary batch of long prompts for good
      http:
        endpoint: ${env:COLLECTOR_HTTP_ENDPOINT:-127.0.0.1:4318}
        max_request_body_size: 134217728  # 128 MiB
  otlp/rated:
    protocols:
      grpc:
        endpoint: ${env:COLLECTOR_RATED_ENDPOINT:-127.0.0.1:24317}
        max_recv_msg_size_mib: 128

processors:
  tail_sampling:
    decision_wait: ${env:SAMPLING_WAIT:-30s}
    policies:
      - name: errors
        type: status_code
        status_code: {status_codes: [ERROR]}
      - name: a-few-of-the-rest
        type: probabilistic
        probabilistic:
          sampling_percentage: ${env:SAMPLING_PERCENTAGE:-1}

  # A filter drops what matches.
  filter/feedback:
    error_mode: ignore
    log_conditions:
      - >-
        not IsMatch(
          Concat([log.event_name, log.attributes["otel.event.name"], log.attributes["event.name"]], " "),
          "gen_ai\\.(evaluation\\.result|(system|user|assistant|tool)\\.message|choice|client\\.inference\\.operation\\.details|content\\.(prompt|completion))|feedback\\.deleted"
        )
  # Feedback reaches the backend once, by way of otel-feedback and with its context.
  filter/other_logs:
    error_mode: ignore
    log_conditions:
      - >-
        IsMatch(
          Concat([log.event_name, log.attributes["otel.event.name"], log.attributes["event.name"]], " "),
          "gen_ai\\.evaluation\\.result|feedback\\.deleted"
        )

exporters:
  otlp_http/backend:
    endpoint: ${env:BACKEND_ENDPOINT}
    sending_queue:
      batch: {sizer: bytes, min_size: 1, max_size: 20000000}  # lower it if your backend takes less

  # With no queue here, otel-feedback hears the backend's own answer, and does the retrying from its store.
  otlp_http/rated:
    endpoint: ${env:BACKEND_ENDPOINT}
    sending_queue: {enabled: false}
    retry_on_failure: {enabled: false}

  # As in collector.yaml.
  otlp_grpc/feedback:
    endpoint: ${env:OTEL_FEEDBACK_ENDPOINT:-127.0.0.1:14317}
    tls:
      insecure: true  # remove once the server has a `tls` section
    headers:
      authorization: Bearer ${env:OTEL_FEEDBACK_KEY:-none}
    compression: gzip
    timeout: 30s
    retry_on_failure: {initial_interval: 1s, max_interval: 10s, max_elapsed_time: 0}
    sending_queue:
      storage: file_storage
      queue_size: 100000
      num_consumers: 4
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
    traces/sampled:
      receivers: [otlp]
      processors: [tail_sampling]
      exporters: [otlp_http/backend]
    logs/backend:
      receivers: [otlp]
      processors: [filter/other_logs]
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
    traces/rated:
      receivers: [otlp/rated]
      exporters: [otlp_http/rated]
    logs/rated:
      receivers: [otlp/rated]
      exporters: [otlp_http/rated]
