"""The messages and stubs of the gRPC FeedbackService, generated from proto/ by scripts/generate_grpc.py."""
