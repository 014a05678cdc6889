"""The command line, run as users run it."""

import json
import os
import signal
import subprocess

from tests.support.server import COMMAND


class Cli:
    def __init__(self, api):
        self.env = os.environ | {"OTEL_FEEDBACK_URL": api.url, "OTEL_FEEDBACK_KEY": api.key or ""}

    def __call__(self, *args, status=0, **options):
        command = [*COMMAND, *map(str, args)]
        done = subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=120, **options)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    def json(self, *args, **options):
        return list(map(json.loads, self(*args, "--json", **options).stdout.splitlines()))

    def start(self, *args, stdout=subprocess.PIPE):
        # A shell starts background jobs with SIGINT ignored, and children inherit that, but not a handler.
        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            return subprocess.Popen([*COMMAND, *map(str, args)], env=self.env, stdout=stdout, stderr=subprocess.PIPE)
        finally:
            signal.signal(signal.SIGINT, before)
