"""The planned user's day: traces, votes, retention, exporters, alerts, themes and a dashboard together."""
