"""Durable re-export: one engine follows the change feed for each destination; an exporter maps and classifies.

`status`, `requests` and `config` are light. `engine` and the exporters load only when one is configured.
"""
