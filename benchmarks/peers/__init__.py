"""Other products, from their packages and with telemetry off."""
