"""Durable re-export: one engine follows the change feed for each destination, whose module maps and classifies.

`config`, `engine.status` and `engine.requests` are light. The rest loads only when an exporter is configured.
"""
