"""The query API's faces: HTTP in Mastra's shape, and gRPC."""
