"""The review page: its static files, and the operations that only it needs."""
