"""`otel-feedback import`: files are read as rows, rows become records, and records are sent."""
