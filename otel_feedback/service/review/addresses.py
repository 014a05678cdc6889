"""Addresses of the review page's views. Each is a fragment, to follow the page's own address."""

from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlencode

import msgspec

from otel_feedback.model.filters import LIST_FILTERS, During, parse_filter
from otel_feedback.model.record import as_text
from otel_feedback.model.times import iso_ms
from otel_feedback.service.core import Core


def inbox_address(filters: Mapping[str, Any]) -> str:
    """The inbox with exactly the records that the API's `filters` select, reviewed or not, from anyone."""
    given = {name: value for name, value in msgspec.to_builtins(filters).items() if value is not None}
    given = {"status": given.pop("reviewStatus", "all"), **given}
    if "feedbackSource" not in given:
        given.setdefault("evaluator", "any")
    return "#/inbox?" + urlencode([pair for name, value in given.items() for pair in _parameters(name, value)])


def trace_address(trace_id: str, span_id: str | None = None) -> str:
    return "#/trace?" + urlencode({"id": trace_id} | ({"span": span_id} if span_id else {}))


def page_link(core: Core, address: str) -> str | None:
    """The whole URL, for messages. None without `public_url` in the configuration."""
    return f"{core.public_url}/{address}" if core.public_url else None


def _parameters(name: str, value: Any) -> Iterator[tuple[str, str | None]]:
    if name == "timestamp":
        [period] = parse_filter({name: value})
        assert isinstance(period, During)
        if period.start_ms is not None:
            yield "from", iso_ms(period.start_ms + period.start_exclusive)
        if period.end_ms is not None:
            yield "to", iso_ms(period.end_ms + (not period.end_exclusive))
    elif name in LIST_FILTERS and isinstance(value, list):
        yield from ((name, text) for text in value)
    elif isinstance(value, dict) and name != "disagreement":
        yield from ((f"{name}.{key}", as_text(member)) for key, member in value.items() if member is not None)
    else:
        yield name, as_text(value)
