"""Human feedback as an OpenTelemetry signal."""
