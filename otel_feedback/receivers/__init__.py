"""The OTLP receivers: logs and traces, over gRPC and HTTP."""
