"""A server's memory, as Linux reports it."""

import re
from pathlib import Path


def memory_mib(server, figure="VmRSS"):
    """VmRSS is resident now, VmHWM the most so far, and VmData what RLIMIT_DATA counts."""
    return int(re.search(rf"{figure}:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) // 1024
