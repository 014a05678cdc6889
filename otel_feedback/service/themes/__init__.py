"""Grouping comments by meaning. One server reads and groups them; any server answers from what it has stored."""
