"""The options that choose feedback, and how typed values are read."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, Any

from typer import Option

from otel_feedback.cli.connection import options_for
from otel_feedback.errors import InvalidInput
from otel_feedback.model.times import read_age


def _filter(flag: str, metavar: str, text: str) -> Any:
    return Option(flag, metavar=metavar, help=text, rich_help_panel="Filter")


def read_filters(
    types: Annotated[list[str] | None, _filter("--type", "TYPE", "Of this type; repeat for any of several.")] = None,
    since: Annotated[str | None, _filter("--since", "WHEN", "From 30m, 12h, 7d or 2w ago, or an ISO time.")] = None,
    until: Annotated[str | None, _filter("--until", "WHEN", "Before this time. Without an offset it is UTC.")] = None,
    status: Annotated[str | None, _filter("--status", "STATUS", "needs-review or reviewed.")] = None,
    source: Annotated[str | None, _filter("--source", "SOURCE", "From this source.")] = None,
    author: Annotated[str | None, _filter("--author", "ID", "By this author.")] = None,
    trace: Annotated[str | None, _filter("--trace", "ID", "On this trace.")] = None,
    tags: Annotated[list[str] | None, _filter("--tag", "TAG", "With this tag; repeat for all of several.")] = None,
    search: Annotated[str | None, _filter("--search", "TEXT", "Whose comment or text value holds this.")] = None,
    negative: Annotated[bool, _filter("--negative", "", "Below the middle of its scale.")] = False,
    low: Annotated[float | None, _filter("--min", "NUMBER", "With at least this value.")] = None,
    high: Annotated[float | None, _filter("--max", "NUMBER", "With at most this value.")] = None,
    where: Annotated[
        list[str] | None,
        _filter(
            "--where", "NAME=VALUE", "Any other filter, such as model=gpt-5, metadata.plan=pro or durationMs.min=5000."
        ),
    ] = None,
) -> dict[str, Any]:
    from otel_feedback.client.fields import filters_json

    named = {
        "feedbackType": types,
        "since": read_time(since, "--since"),
        "until": read_time(until, "--until"),
        "timestamp": {"endExclusive": True} if until else None,
        "reviewStatus": status,
        "feedbackSource": source,
        "feedbackUserId": author,
        "traceId": trace,
        "tags": tags,
        "search": search,
        "negative": negative or None,
        "value": None if low is None and high is None else {"min": low, "max": high},
    }
    return filters_json(with_pairs(named, where, "--where"))


filtered = options_for("filters", read_filters)


def with_pairs(named: dict[str, Any], pairs: Iterable[str] | None, flag: str) -> dict[str, Any]:
    """The fields that are set, with those given as NAME=VALUE."""
    from otel_feedback.client.fields import json_name
    from otel_feedback.model.filters import LIST_FILTERS

    fields = {name: value for name, value in named.items() if value is not None}
    for pair in pairs or ():
        name, equals, text = pair.partition("=")
        if not equals or name in ("metadata", "timestamp", "since", "until"):
            raise InvalidInput(f"expected FIELD=VALUE or metadata.KEY=VALUE, not {pair!r}", flag)
        parent, key = fields, json_name(name)
        if "." in name:  # metadata.plan, or durationMs.min
            outer, _, key = name.partition(".")
            parent = fields.setdefault(json_name(outer), {})
            if outer == "disagreement" and "." in key:  # disagreement.a.feedbackType
                side, _, key = key.partition(".")
                parent = parent.setdefault(side, {})
            if not isinstance(parent, dict):
                raise InvalidInput(f"{outer} is given twice", flag)
        if parent is fields and key in LIST_FILTERS and flag == "--where":
            fields[key] = [*fields.get(key, ()), text]
        elif key in parent:
            raise InvalidInput(f"{name} is given twice", flag)
        else:
            parent[key] = text
    return fields


def read_time(text: str | None, flag: str) -> datetime | None:
    if text is None:
        return None
    try:
        if (age := read_age(text)) is not None:
            return datetime.now(UTC) - age
        instant = datetime.fromisoformat(text.strip())
    except (ValueError, OverflowError):
        raise InvalidInput(
            f"expected an age such as 7d or an ISO time such as 2026-03-01, not {text!r}", flag
        ) from None
    return instant if instant.tzinfo else instant.replace(tzinfo=UTC)
