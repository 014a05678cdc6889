"""Putting the parts together: configuration, the two ports, start and stop."""
