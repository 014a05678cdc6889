"""What a store does whatever its caller has or has not done first."""

from msgspec.structs import replace

from otel_feedback.model.entry import Entry
from otel_feedback.model.record import Feedback
from otel_feedback.model.requests import PageRequest
from otel_feedback.model.times import EPOCH
from otel_feedback.otlp.spans import split_traces
from otel_feedback.service.query import listing
from tests.support import wire


def test_an_id_that_is_put_without_being_read_is_stored_once(core):
    first = Entry("a", 1, "replace", Feedback("a", EPOCH, "rating", 1))
    later = [replace(first, version=n, sent=replace(first.sent, value=n)) for n in (2, 3)]
    core.store.write("t", lambda tx: tx.put([first]))
    core.store.write("t", lambda tx: tx.put(later))
    assert [record.value for record in listing.page(core, "t", (), PageRequest()).feedback] == [3]


def test_spans_that_were_not_prepared_are_stored(core):
    [chunk], _ = split_traces(wire.traces(*wire.agent_run()), ())
    core.store.write("t", lambda tx: tx.add_spans([chunk]))
    with core.store.read("t") as reader:
        assert dict(reader.traces([wire.TRACE])) == {wire.TRACE: chunk.data}
