"""Rules that watch feedback, and tell a team when it turns worse. `config` and `state` are light to import."""
