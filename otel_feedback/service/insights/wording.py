"""A driver's conditions, as filters and in words."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from otel_feedback.model.record import FIELDS
from otel_feedback.store.base import Dimension

_LONGEST_TEXT = 80
_PHRASES = {
    "documents": "that used {}",
    "tools": "that called {}",
    "failed_tools": "where {} failed",
    "tags": "tagged {}",
    "model": "from {}",
    "entity_name": "from {}",
    "environment": "in {}",
    "organization_id": "for organization {}",
    "user_id": "for user {}",
    "feedback_source": "rated by source {}",
    "duration_ms": "that took {}",
    "cost": "that cost {}",
    "input_tokens": "with {} input tokens",
    "output_tokens": "with {} output tokens",
}


class Clause(NamedTuple):
    """With a text, the field has it; with a threshold, it is on one side of it; with neither, it is unset."""

    dimension: Dimension
    text: str | None = None
    threshold: float | None = None
    at_least: bool = True

    def phrase(self) -> str:
        field, key = self.dimension
        name = _shortened(key) if key is not None else _noun(field)
        if self.threshold is not None:
            amount = f"{self.threshold / 1000:g} s" if field == "duration_ms" else _plain(self.threshold)
            return _PHRASES.get(field, f"with {name} {{}}").format(
                f"{'at least' if self.at_least else 'under'} {amount}"
            )
        if self.text is None:
            return f"with no {name}"
        text = _shortened(self.text) or '""'
        return _PHRASES[field].format(text) if field in _PHRASES else f"with {name} {text}"


def subject(clauses: Sequence[Clause]) -> str:
    return f"Answers {' and '.join(clause.phrase() for clause in clauses)}" if clauses else "All answers"


def filters_of(clauses: Sequence[Clause], own: Mapping[str, Any]) -> dict[str, Any]:
    """A filter that the request also has comes with the request's part in it, since it is laid over that."""
    filters: dict[str, Any] = {}
    for (field, key), text, threshold, at_least in clauses:
        name = FIELDS[field].json_name if text is not None or threshold is not None else "unset"
        given = filters.get(name, own.get(name))
        if threshold is not None:
            bound = {"min": threshold} if at_least else {"max": threshold, "maxExclusive": True}
            filters[name] = (given if isinstance(given, dict) else {}) | bound
        elif key is not None:
            filters[name] = (given or {}) | {key: text}
        elif name == "unset" or FIELDS[field].kind == "list":
            member = FIELDS[field].json_name if text is None else text
            filters[name] = [*([given] if isinstance(given, str) else given or ()), member]
        else:
            filters[name] = text
    return filters


def percent(fraction: float | None) -> str:
    if fraction is None:
        return "no votes"
    return f"{fraction:.1%}" if 0 < min(fraction, 1 - fraction) < 0.03 else f"{fraction:.0%}"


def counted(count: int, noun: str = "vote") -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _noun(field: str) -> str:
    return field.replace("entity_version", "version").removesuffix("_id").replace("_", " ")


def _plain(number: float) -> str:
    return f"{number:,.8f}".rstrip("0").rstrip(".")


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 1] + "…"
