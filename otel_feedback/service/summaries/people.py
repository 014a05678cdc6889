"""Finding a person's traces without reading everyone else's."""

from collections.abc import Iterator

from otel_feedback.service.core import Core
from otel_feedback.service.summaries.follower import EVER_MS, Position, read_position
from otel_feedback.service.summaries.summary import traces_naming
from otel_feedback.store.base import arrival_place


def candidates(core: Core, tenant: str, user: str, at_once: int) -> Iterator[list[str]]:
    """Batches of traces, among which is every one stored by now that names the user."""

    def position() -> Position:
        with core.store.read(tenant) as reader:
            return read_position(core, reader)

    with core.store.read(tenant) as reader:
        end = reader.last_arrival()
    # In this order, since the follower moves a trace from the first two kinds to the last.
    while True:
        cursor = relied_on = ""
        while True:
            relied_on = max(relied_on, position().arrivals, key=arrival_place)
            cursor = max(cursor, relied_on, key=arrival_place)
            if arrival_place(cursor) >= arrival_place(end):
                break
            with core.store.read(tenant) as reader:
                unread, cursor = reader.arrivals(cursor, EVER_MS, at_once)
            if not unread:
                break
            yield unread
        yield list(position().growing)
        yield from traces_naming(core, tenant, user)
        if position().covers(relied_on):  # or a server with another mapping has begun the summaries anew
            return
