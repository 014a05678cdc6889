"""The embedded store: SQLite holds the truth, and a DuckDB index derived from it answers scans."""

from otel_feedback.store.embedded.store import EmbeddedStore

__all__ = ["EmbeddedStore"]
