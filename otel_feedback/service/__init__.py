"""The one core behind every edge. Its functions take the shared `Core` and a tenant, and are thread-safe."""
