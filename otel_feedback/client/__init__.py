"""The query API from Python. Each call is written once, as a plan that either client carries out."""

DEFAULT_URL = "http://127.0.0.1:4318"
