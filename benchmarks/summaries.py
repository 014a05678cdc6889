"""What summarizing costs span ingest, how fast it catches up, and how long an erasure takes with and without it.

python -m benchmarks.summaries
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, nullcontext
from pathlib import Path

from benchmarks import otlp
from benchmarks.spool import Spool
from benchmarks.workload import SPANS_A_TRACE, SpanStream, Workload
from otel_feedback.model.erasure import EraseRequest
from otel_feedback.server.housekeeping import housekeeping
from otel_feedback.service.opening import open_core
from otel_feedback.service.privacy.erasure import erase
from otel_feedback.service.summaries.follower import catch_up
from otel_feedback.service.write.ingest import receive_spans
from otel_feedback.store.embedded import EmbeddedStore

_TENANT = "default"


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def measure(folder: Path, stream: SpanStream, requests: Spool, with_follower: bool) -> None:
    def erasure_ms(number: int) -> float:
        request = EraseRequest(stream.batch(number)[0].user)
        return 1000 * _seconds(lambda: erase(core, _TENANT, request, lambda *_: []))

    with closing(EmbeddedStore(folder)) as store:
        core = open_core(store)
        with housekeeping(core) if with_follower else nullcontext():
            ingest_s = _seconds(lambda: requests.send([lambda body: receive_spans(core, _TENANT, body)] * 4))
        print(f"ingest {'with' if with_follower else 'without'} the follower: {stream.size / ingest_s:,.0f} spans/s")
        if not with_follower:
            store.indexer()
            print(f"erasure before any summary: {erasure_ms(0):,.0f} ms")
            print(f"catching up: {stream.trace_count / _seconds(lambda: catch_up(core, _TENANT)):,.0f} traces/s")
            print(f"erasure with summaries: {erasure_ms(1):,.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--traces", type=int, default=200_000)
    stream = SpanStream(Workload(1), parser.parse_args().traces * SPANS_A_TRACE)
    with tempfile.TemporaryDirectory() as folder:
        requests = Spool(Path(folder), map(otlp.traces, stream))
        for with_follower in False, True:
            measure(Path(folder, str(with_follower)), stream, requests, with_follower)


if __name__ == "__main__":
    main()
