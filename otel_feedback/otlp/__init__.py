"""OTLP in both directions: the feedback codec, span chunks, JSON, and a sender that reads replies."""
