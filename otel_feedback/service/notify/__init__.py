"""Posting to Slack and to signed webhooks, for alerts and exporters alike. Only `config` is light to import."""
