# A Collector on ports 4317 and 4318, and otel-feedback with its page on 14318. See docs/collector.md.
services:
  feedback:
    build: .
    restart: unless-stopped
    stop_grace_period: 30s
    ports: ["127.0.0.1:14318:4318"]
    volumes: ["feedback-data:/data"]
    configs: [{source: feedback, target: /etc/otel-feedback.yaml}]
    environment:
      COLLECTOR_KEY: ${COLLECTOR_KEY:?set it to a long random text}
      REVIEWER_KEY: ${REVIEWER_KEY:?set it to another long random text}

  collector:
    build: collector-config
    restart: unless-stopped
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318"]
    volumes: ["collector-queue:/queue"]
    environment:
      COLLECTOR_GRPC_ENDPOINT: 0.0.0.0:4317
      COLLECTOR_HTTP_ENDPOINT: 0.0.0.0:4318
      COLLECTOR_QUEUE_DIR: /queue
      OTEL_FEEDBACK_ENDPOINT: feedback:4317
      OTEL_FEEDBACK_KEY: ${COLLECTOR_KEY}
      BACKEND_ENDPOINT: ${BACKEND_ENDPOINT:?set it to the OTLP/HTTP address of your tracing backend}

configs:
  feedback:
    content: |
      auth:
        keys:
          - {name: collector, key: "$${env:COLLECTOR_KEY}", scopes: [write]}
          - {name: reviewer, key: "$${env:REVIEWER_KEY}", scopes: [read, write, review, delete]}

volumes:
  feedback-data:
  collector-queue:
