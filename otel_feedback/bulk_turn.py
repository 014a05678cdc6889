"""Long stretches of Python take turns. Side by side they would only share the GIL, and keep it from the writer."""

import threading

BULK_TURN = threading.Lock()
"""Wait for nothing else while holding it."""
