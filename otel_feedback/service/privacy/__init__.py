"""Deletion, erasure, retention and redaction."""
