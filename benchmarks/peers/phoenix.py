"""Arize Phoenix on SQLite, on the real workload: storing spans, and one annotation.

It listens on all interfaces, so it runs with its client in a network namespace that has only loopback.
"""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.connection import PROTOBUF, Connection, Refused
from benchmarks.figures import Figure
from benchmarks.real import work
from benchmarks.real.traffic import Traffic
from benchmarks.spool import Spool
from benchmarks.subject import WrongAnswer, expect, memory_mb, timed
from benchmarks.workload import Record, Workload

_PACKAGES = ["arize-phoenix==20.26.*", "opentelemetry-sdk==1.45.*"]
_MOST_TRACES = 200  # more would only take longer; a smaller store favours it
_PORT = 6006
_PATIENCE_S = 1800


def install(folder: Path) -> Path:
    """Returns the Python of its own environment."""
    home = folder.resolve() / "environments" / "phoenix"
    if not (home / "bin" / "phoenix").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin" / "python", "-m", "pip", "install", "--quiet", *_PACKAGES], check=True)
    return home / "bin" / "python"


def measure(python: Path, folder: Path, seed: int, traces: int, repeats: int) -> dict[str, Figure]:
    isolated = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    with tempfile.TemporaryDirectory(dir=folder) as own:
        arguments = map(str, (python, own, seed, min(traces, _MOST_TRACES), repeats))
        printed = subprocess.check_output([*isolated, sys.executable, "-m", __name__, *arguments])
    return {name: Figure(*figure) for name, figure in json.loads(printed).items()}


def _measure_inside(python: str, folder: Path, traffic: Traffic, repeats: int) -> dict[str, Figure]:
    spool, span_count = Spool(folder, (batch.traces for batch in traffic)), traffic.span_count()  # it takes no logs
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PHOENIX_", "OTEL_"))}
    env |= {"PHOENIX_WORKING_DIR": str(folder), "PHOENIX_PORT": str(_PORT), "PHOENIX_TELEMETRY_ENABLED": "false"}
    env |= {"PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false"}
    command = [python, "-m", "phoenix.server.main", "serve"]
    with (
        (folder / "phoenix.log").open("w") as log,
        subprocess.Popen(command, env=env, stdout=log, stderr=log) as server,
    ):
        try:
            _until(server, partial(_call, "GET", "/readyz"))
            seconds = timed(
                spool.send, [lambda body: _until(server, partial(_call, "POST", "/v1/traces", body, PROTOBUF))]
            )[0]
            # It acknowledges from memory, so only its database shows when the spans are on disk.
            seconds += timed(_until, server, lambda: _stored(folder, "spans") == span_count)[0]
            return {
                work.STORED: Figure(span_count / seconds, "/s"),
                work.ONE_VOTE: _annotate(folder, traffic.votes(range(min(repeats, traffic.size)))),
                work.PEAK_MEMORY: Figure(memory_mb(server.pid)[1], "MB"),
            }
        finally:
            server.kill()


def _annotate(folder: Path, votes: list[Record]) -> Figure:
    annotations = [
        {
            "trace_id": v["traceId"],
            "name": v["feedbackType"],
            "annotator_kind": "HUMAN",
            "result": {"score": v["value"]},
        }
        for v in votes
    ]
    bodies = [json.dumps({"data": [annotation]}).encode() for annotation in annotations]
    with Connection(_PORT) as connection:
        seconds = [timed(connection.call, "POST", "/v1/trace_annotations?sync=true", body)[0] for body in bodies]
    expect("Phoenix's annotations", _stored(folder, "trace_annotations"), len(votes))
    return Figure(1000 * median(seconds), "ms")


def _call(method: str, path: str, *content: bytes | str) -> bool:
    """False while it is not up yet, or its queue is full."""
    try:
        with Connection(_PORT) as connection:
            connection.call(method, path, *content)
    except ConnectionRefusedError:
        return False
    except Refused as error:
        if error.status != 503:
            raise
        return False
    return True


def _stored(folder: Path, table: str) -> int:
    with closing(sqlite3.connect(f"{(folder / 'phoenix.db').as_uri()}?mode=ro", uri=True)) as database:
        return int(database.execute(f"SELECT count(*) FROM {table}").fetchone()[0])


def _until(server: subprocess.Popen[bytes], done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _PATIENCE_S
    while not done():
        if server.poll() is not None or time.monotonic() > deadline:
            raise WrongAnswer("Phoenix stopped, or did not finish")
        time.sleep(0.05)


if __name__ == "__main__":
    _python, _folder, _seed, _traces, _repeats = sys.argv[1:]
    _traffic = Traffic(Workload(int(_seed)), int(_traces))
    print(json.dumps(_measure_inside(_python, Path(_folder), _traffic, int(_repeats))))
