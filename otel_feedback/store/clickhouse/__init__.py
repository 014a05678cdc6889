"""The store for many servers. docs/clickhouse.md explains how it does without transactions."""
