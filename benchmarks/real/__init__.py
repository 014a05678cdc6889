"""The workload made from real frameworks' traces, and the work timed on it."""
