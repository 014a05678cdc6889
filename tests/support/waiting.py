"""Waiting for a result. The SDK's tests also run on a base install, so this imports only the standard library."""

import time


def eventually(check, timeout_s=30):
    """The first truthy result of `check`."""
    deadline = time.monotonic() + timeout_s
    while not (result := check()):
        assert time.monotonic() < deadline, f"still {result!r} after {timeout_s} s"
        time.sleep(0.02)
    return result
