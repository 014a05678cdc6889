"""Reading feedback and traces."""
