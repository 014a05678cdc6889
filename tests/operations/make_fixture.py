"""Writes tests/data/format-1.sqlite.gz. Once a format is released, its fixture is never made again.

python -m tests.operations.make_fixture
"""

import gzip
import tempfile
from pathlib import Path

from otel_feedback.model.erasure import EraseRequest
from otel_feedback.model.requests import DeleteRequest, ReviewRequest
from otel_feedback.service.core import Core
from otel_feedback.service.privacy import deletes, erasure
from otel_feedback.service.write import api_writes, ingest
from otel_feedback.store.embedded import EmbeddedStore, backup
from tests.support import wire
from tests.support.tools import ROOT

FIXTURE = ROOT / "tests" / "data" / "format-1.sqlite.gz"
THEN_NS = 1_750_000_000 * 10**9
RECORDS = wire.logs(
    wire.rating(
        "linked", 4, {"feedback.message.id": "m1", "gen_ai.evaluation.explanation": "Très bien"}, time_ns=THEN_NS
    ),
    wire.rating("pending", 2, {"feedback.tags": ["beta"]}, trace_id="c1" * 16, time_ns=THEN_NS),
    wire.rating("deleted", time_ns=THEN_NS),
    wire.rating("erased", 1, {"feedback.author.id": "ada"}, time_ns=THEN_NS),
)


def main():
    with tempfile.TemporaryDirectory() as folder:
        data, copy = Path(folder, "data"), Path(folder, "copy")
        core = Core(EmbeddedStore(data), now_ns=lambda: THEN_NS + 10**9)
        ingest.receive_spans(core, "default", wire.traces(*wire.agent_run(message_id="m1", start_ns=THEN_NS)))
        erasure.erase(core, "default", EraseRequest("ada"), lambda *_: [])
        for tenant in "default", "other":
            ingest.receive_logs(core, tenant, RECORDS)
        api_writes.review(core, "default", "linked", ReviewRequest("reviewed"))
        deletes.delete_feedback(core, "default", DeleteRequest(["deleted"]))
        core.store.close()
        backup.back_up(data, copy)
        FIXTURE.write_bytes(gzip.compress(copy.read_bytes(), mtime=0))


if __name__ == "__main__":
    main()
