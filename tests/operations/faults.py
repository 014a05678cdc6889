"""Runs a mixed load through faults, and checks that nothing acknowledged is lost, doubled or brought back.

python -m tests.operations.faults --kills 200
"""

import argparse
import base64
import itertools
import json
import os
import random
import resource
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.operations.load import Load
from tests.operations.process import memory_mib
from tests.support import wire
from tests.support.server import Server
from tests.support.tools import missing
from tests.support.waiting import eventually

_KILLS_A_CHECK = 20
_MOST_GROWTH_MIB, _MOST_MIB = 64, 476  # which is 500 MB


@contextmanager
def serving(folder, store_url=None):
    server = Server(folder, store_url).start()
    try:
        yield server
    finally:
        server.kill()
    assert "unexpected" not in server.log, server.log


def advance(load, requests):
    target = load.acknowledged + requests
    eventually(lambda: load.acknowledged >= target, 300)


def kills(folder, seed, count):
    """Every other kill also harms the index."""
    chance = random.Random(seed)
    harms = itertools.cycle([_overwrite, None, _cut, None, Path.unlink, None])
    with serving(folder) as server:
        load = Load(server, seed)
        for done in range(0, count, _KILLS_A_CHECK):
            with load.running():
                for harm in itertools.islice(harms, min(_KILLS_A_CHECK, count - done)):
                    advance(load, chance.randint(1, 150))
                    if harm:
                        server.api().total()  # so that there is an index
                    server.kill()
                    if harm:
                        harm(server.data / "index.duckdb")
                    server.start()
            yield f"{min(done + _KILLS_A_CHECK, count)} kills: {load.acknowledged} requests acknowledged, none lost"


def _overwrite(file):
    with file.open("r+b") as index:
        index.seek(5000)
        index.write(random.Random(0).randbytes(max(file.stat().st_size - 5000, 0)))


def _cut(file):
    with file.open("r+b") as index:
        index.truncate(file.stat().st_size // 2)


def readiness(server):
    """What the HTTP port and the gRPC port say."""
    with grpc.insecure_channel(server.grpc_target) as channel:
        status = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=30).status
    return server.api().http.get(
        f"{server.url}/readyz"
    ).status_code == 200, status == health_pb2.HealthCheckResponse.SERVING


@contextmanager
def small_disk(folder):
    """Makes the folder a small file system of its own."""
    folder.mkdir(parents=True)
    command = ["mount", "-t", "tmpfs", "-o", "size=96m,mode=700", "tmpfs", folder]
    if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
        missing(f"filling a disk needs the right to mount one: {done.stderr.strip()}")
    try:
        yield
    finally:
        subprocess.run(["umount", folder], check=True)


def full_disk(folder, seed, mounted=True):
    """If not `mounted`, a limit on the size of files stands in for the disk."""
    with small_disk(folder / "data") if mounted else nullcontext(), serving(folder) as server:
        load, api, ballast = Load(server, seed), server.api(), server.data / "ballast"
        with load.running():
            advance(load, 100)
        if mounted:
            ballast.write_bytes(bytes(shutil.disk_usage(server.data).free - 12_000_000))
            refusal = api.post_otlp("traces", wire.traces(*wire.agent_run()))
            assert (refusal.status_code, "retry-after" in refusal.headers) == (503, True)
            api.create(feedbackId="vote")
            api.call("DELETE", "/feedback", {"feedbackIds": ["vote"]})
            assert readiness(server) == (True, True)
            yield "a low disk: spans were refused and votes landed"
        with load.running():
            limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
            if not mounted:
                resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (8192, limits[1]))

            def refuses_votes():
                if mounted:  # again and again, since the server frees what it can
                    with suppress(OSError), ballast.open("ab", buffering=0) as file:
                        file.write(bytes(16_000_000))
                large = wire.logs(
                    wire.rating("vote", 1, {"feedback.action": "replace", "feedback.text": "x" * 900_000})
                )
                return api.post_otlp("logs", large).status_code == 503 and readiness(server) == (False, False)

            try:
                eventually(refuses_votes, 60)
                assert api.http.get(f"{server.url}/healthz").status_code == 200
            finally:
                ballast.unlink(missing_ok=True)
                resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)
            eventually(lambda: readiness(server) == (True, True))
            api.call("DELETE", "/feedback", {"feedbackIds": ["vote"]})
            advance(load, 50)
    yield f"a full disk ({'tmpfs' if mounted else 'a file size limit'}): refused retryably, and recovered unaided"


def _send_trace(api, number, size, user="ada"):
    """It holds an image, as base64."""
    image = {"type": "blob", "modality": "image", "content": base64.b64encode(os.urandom(size * 3 // 4)).decode()}
    attributes = {
        "user.id": user,
        "gen_ai.input.messages": json.dumps([{"role": "user", "parts": [{"type": "text", "content": "This?"}, image]}]),
        "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": [{"type": "text", "content": "A cat."}]}]),
    }
    return api.post_otlp("traces", wire.traces(*wire.agent_run(f"{number:032x}", attributes=attributes)))


def filling_disk(folder):
    """Spans fill the disk, another program takes the rest, and each way of deleting still frees it."""
    with small_disk(folder / "data"), serving(folder) as server:
        api, numbers, ballast = server.api(), itertools.count(1), server.data / "ballast"
        for way in "a bulk delete", "an erasure":
            sent = [*itertools.takewhile(lambda n: _send_trace(api, n, 500_000).status_code == 200, numbers)]
            assert len(sent) > 50
            eventually(lambda: api.call("GET", "/storage")["refusingSpans"] and "spans are being refused" in server.log)
            api.create()
            eventually((server.data / "spare").exists)
            with suppress(OSError), ballast.open("ab", buffering=0) as file:
                while file.write(bytes(1_000_000)):
                    pass
            if way == "an erasure":
                assert api.call("POST", "/erase", {"userId": "ada"})["tracesDeleted"] >= len(sent)
            else:
                api.call("POST", "/traces/delete", {"traceIds": [f"{n:032x}" for n in sent]})
            eventually(lambda: _send_trace(api, next(numbers), 500_000, "bob").status_code == 200, 90)
            ballast.unlink()
            yield f"a filling disk: {way} freed it of {len(sent)} traces"


def large_traces(folder, count, store_url=None):
    """Under a memory cap, half are erased and the others pruned."""
    with serving(folder, store_url) as server:
        api, peaks = server.api(), []

        def is_gone(number):
            return api.http.get(f"/traces/{number:032x}").status_code == 404

        _cap_memory(server)
        for number in range(1, count + 1):
            assert _send_trace(api, number, 11_000_000, "ada" if number % 2 else "bob").status_code == 200
        erased = api.http.post("/erase", json={"userId": "ada"}, timeout=900)
        assert erased.json()["tracesDeleted"] == (count + 1) // 2
        peaks.append(memory_mib(server, "VmHWM"))
        server.stop()
        server.config = {"retention": {"unrated_traces": "1s"}}
        _cap_memory(server.start())
        eventually(lambda: not api.call("POST", "/answers/sample", {})["answers"] and is_gone(count), 900)
        assert api.call("POST", "/answers/breakdown", {})["groups"][0]["answers"] >= count // 2
        peaks.append(memory_mib(server, "VmHWM"))
    assert max(peaks) < _MOST_MIB, peaks
    yield f"{count} traces of 11 MB: erased within {peaks[0]} MiB, and pruned within {peaks[1]} MiB"


def rated_large_traces(folder, votes, traces, store_url=None):
    """Under a memory cap, each trace with an image of 4 MB: many votes on one, then a vote on each of many."""
    with serving(folder, store_url) as server:
        api = server.api()
        api.http.timeout = 900

        def peak():
            mib = memory_mib(server, "VmHWM")
            assert mib < _MOST_MIB, mib
            return f"peak so far {mib} MiB"

        def vote(name, number):
            return wire.rating(name, 1, {"feedback.author.id": name}, trace_id=f"{number:032x}")

        _cap_memory(server)
        assert _send_trace(api, 1, 4_000_000).status_code == 200
        for number in range(votes):
            api.send("logs", wire.logs(vote(f"same-{number}", 1)))
        assert api.total(entityName="helper") == votes
        yield f"{votes} votes, one at a time, on a trace of 4 MB: {peak()}"

        numbers = range(2, traces + 2)
        for number in numbers:
            assert _send_trace(api, number, 4_000_000).status_code == 200
        api.send("logs", wire.logs(*(vote(f"each-{number}", number) for number in numbers), wire.rating("unrelated")))
        assert (api.total(entityName="helper"), api.total()) == (votes + traces, votes + traces + 1)
        yield f"a vote on each of {traces} such traces in one request: {peak()}"

        with api.http.stream("GET", "/export", params={"format": "dataset"}) as reply:
            assert sum(1 for _ in reply.iter_lines()) > traces
        assert len(api.call("GET", "/review/inbox", limit=100)["items"]) == min(traces + 2, 100)
        yield f"their dataset and inbox: {peak()}"


def _cap_memory(server):
    """The limit counts threads' untouched stacks too, so it only stops a runaway; the peak is checked afterwards."""
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (3 * _MOST_MIB * 2**20,) * 2)


def slow_clients(folder, seed, requests):
    """Beside clients that never finish, the load goes on and memory stays flat."""
    beginnings = [
        b"",
        b"POST /v1/logs HTTP/1.1\r\nhost: localh",
        b"POST /v1/logs HTTP/1.1\r\nhost: localhost\r\n"
        b"content-type: application/x-protobuf\r\ncontent-length: 99999\r\n\r\nabc",
        b"GET /api/observability/export HTTP/1.1\r\nhost: localhost\r\n\r\n",
    ]
    with serving(folder) as server, ExitStack() as stalled:
        load, sizes = Load(server, seed), []
        with load.running():
            for _ in range(6):
                stalled.close()
                for beginning in beginnings * 25:
                    stalled.enter_context(socket.create_connection(("127.0.0.1", server.http_port))).sendall(beginning)
                    stalled.enter_context(socket.create_connection(("127.0.0.1", server.grpc_port)))
                advance(load, requests // 6)
                server.api().total()
                sizes.append(memory_mib(server))
            stalled.close()
            eventually(lambda: server.api().http.head("/export").status_code == 200)
    assert max(sizes[3:]) - max(sizes[:3]) < _MOST_GROWTH_MIB, f"memory grew: {sizes} MiB"
    yield f"slow clients: {load.acknowledged} acknowledged requests, memory {sizes} MiB"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--requests", type=int, default=30_000, help="how long memory is watched")
    parser.add_argument("--large-traces", type=int, default=130)
    parser.add_argument("--seed", type=int, default=1)
    options, started = parser.parse_args(), time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        for report in itertools.chain(
            kills(Path(folder, "kills"), options.seed, options.kills),
            full_disk(Path(folder, "full"), options.seed),
            filling_disk(Path(folder, "filling")),
            large_traces(Path(folder, "large"), options.large_traces),
            rated_large_traces(Path(folder, "rated"), votes=707, traces=400),
            slow_clients(Path(folder, "slow"), options.seed, options.requests),
        ):
            print(f"{time.monotonic() - started:5.0f} s  {report}", flush=True)
    print("passed")


if __name__ == "__main__":
    main()
