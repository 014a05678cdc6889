"""`otel-feedback why`, `compare`, `agreement` and `answers`."""

import shlex
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

from typer import Argument, Option

from otel_feedback.cli.connection import Json, connected
from otel_feedback.cli.output import note, print_json, print_table, printable
from otel_feedback.cli.selection import filtered, with_pairs
from otel_feedback.errors import InvalidInput

if TYPE_CHECKING:
    from otel_feedback.client.clients import FeedbackClient
    from otel_feedback.model.requests import ComparePeriod

_Type = Annotated[
    str | None, Argument(metavar="[TYPE]", help="Without it, the type of which people gave the most numbers.")
]
_SIDE = "A filter such as model=gpt-5 or entityVersionId=v2. Repeatable."
_RATER = "TYPE, TYPE:SOURCE or TYPE:SOURCE:AUTHOR; the source may be empty."


@connected
@filtered
def why(
    client: "FeedbackClient",
    filters: dict[str, Any],
    feedback_type: _Type = None,
    compare: Annotated[
        Literal["day", "week", "period"] | None,
        Option(metavar="WHAT", help="day, week or period: explain the change from the one before."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Find what negative feedback has in common."""
    feedback_type = _type_of(client, feedback_type, filters)
    found = client.drivers(feedback_type, compare=cast("ComparePeriod", compare and f"previous_{compare}"), **filters)
    if as_json:
        print_json(found)
        return
    if not found.count:
        note(f"No numbers of type {feedback_type} match. An evaluator's count only with --source.")
        return
    before = f", against {_share(found.previous_negative_rate)} of {found.previous_count:,} before" if compare else ""
    votes = "1 vote is" if found.count == 1 else f"{found.count:,} votes are"
    print(printable(f"{feedback_type}: {_share(found.negative_rate)} of {votes} negative{before}."))
    for driver in found.drivers:
        print(f"\n{printable(driver.description)}\n  {printable(_options(driver.filters))}")
    print("\nThese go with negative feedback; that does not prove a cause." if found.drivers else "Nothing stands out.")


@connected
@filtered
def compare(
    client: "FeedbackClient",
    filters: dict[str, Any],
    a: Annotated[list[str], Option("--a", "-a", metavar="NAME=VALUE", help=_SIDE)],
    b: Annotated[list[str], Option("--b", "-b", metavar="NAME=VALUE", help="The same, for the other side.")],
    feedback_type: _Type = None,
    as_json: Json = False,
) -> None:
    """Tell whether b is better than a: two versions, models or any two filters."""
    sides = _side(a, "-a"), _side(b, "-b")
    found = client.compare(_type_of(client, feedback_type, filters), *sides, **filters)
    if as_json:
        print_json(found)
        return
    rows = [
        (
            name,
            side.count,
            "-" if side.mean is None else f"{side.mean:.4g}",
            _share(side.negative_rate),
            " ".join(pairs),
        )
        for name, side, pairs in (("a", found.a, a), ("b", found.b, b))
    ]
    print_table(("SIDE", "VOTES", "MEAN", "NEGATIVE", "FILTERS"), rows)
    print(f"\n{found.description}")


@connected
@filtered
def agreement(
    client: "FeedbackClient",
    filters: dict[str, Any],
    a: Annotated[str, Argument(metavar="A", help=_RATER)],
    b: Annotated[str, Argument(metavar="B", help="The same, for the other rater.")],
    as_json: Json = False,
) -> None:
    """Tell how far two raters, such as people and a judge, agree on the same answers."""
    found = client.agreement(_rater(a), _rater(b), **filters)
    if as_json:
        print_json(found)
        return
    print(found.description)
    if found.rank_correlation is not None:
        print(f"The rank correlation of their numbers is {found.rank_correlation:.2f}.")
    if found.pairs:
        print()
        print_table((a, b, "ANSWERS"), [(case.a, case.b, case.count) for case in found.cases])
    if found.disagreements.count:
        print(f"\nTo list or export the disagreements:\n  {printable(_options(found.disagreements.filters))}")


@connected
@filtered
def answers(
    client: "FeedbackClient",
    filters: dict[str, Any],
    by: Annotated[
        list[str] | None,
        Option(metavar="FIELD", help="Group by entityName, model, entityVersionId, environment, hour or day."),
    ] = None,
    sample: Annotated[int | None, Option(metavar="N", help="List so many random answers that nobody rated.")] = None,
    as_json: Json = False,
) -> None:
    """Count the answers served, rated or not, and the share that people rated."""
    if sample is not None:
        if by:
            raise InvalidInput("--sample does not go with --by")
        dealt = client.sample_answers(sample, **filters)
        if as_json:
            print_json(dealt)
        else:
            listed = [(own.started_at, own.trace_id, own.entity_name, own.model) for own in dealt.answers]
            print_table(("TIME", "TRACE", "AGENT", "MODEL"), listed)
        return
    found = client.answers(by or (), **filters)
    if as_json:
        print_json(found)
    elif groups := [group for group in found.groups if group.answers]:
        rows = [
            [
                *(text or "(unset)" for text in own.dimensions.values()),
                own.answers,
                own.rated,
                f"{own.rated / own.answers:.1%}",
            ]
            for own in groups
        ]
        print_table([*groups[0].dimensions, "ANSWERS", "RATED", "SHARE"], rows)
    else:
        note("No answers match. They are counted from traces that have an agent or a model call.")
    if found.pending:
        note("Some traces are still being read, so these counts may be low.")


COMMANDS = (why, compare, agreement, answers)


def _type_of(client: "FeedbackClient", named: str | None, filters: dict[str, Any]) -> str:
    """It takes a type that was given as a filter out of the filters."""
    if named is None and len(filters.get("feedbackType", ())) == 1:
        [named] = filters.pop("feedbackType")
    if named is not None:
        return named
    people: dict[str, Any] = {"value": {}} | ({} if "feedbackSource" in filters else {"evaluator": False})
    if not (types := client.feedback_types(**people | filters)):
        raise InvalidInput("no feedback with a number matches")
    return str(max(types, key=lambda summary: summary["count"])["feedbackType"])


def _side(pairs: list[str], flag: str) -> dict[str, Any]:
    try:
        return with_pairs({}, pairs, "--where")
    except InvalidInput as error:
        raise InvalidInput(str(error), flag) from None


def _rater(text: str) -> dict[str, str]:
    parts = zip(("feedbackType", "feedbackSource", "feedbackUserId"), text.split(":", 2), strict=False)
    return {name: part for name, part in parts if part}


def _options(filters: Mapping[str, Any]) -> str:
    """The options of `list` and `export` that stand for these filters."""

    def pairs(name: str, given: Any) -> Iterator[str]:
        if isinstance(given, dict):
            yield from (pair for key, inner in given.items() for pair in pairs(f"{name}.{key}", inner))
        elif isinstance(given, list):
            yield from (f"{name}={text}" for text in given)
        else:
            yield f"{name}={str(given).lower() if isinstance(given, bool) else given}"

    return " ".join(f"--where {shlex.quote(pair)}" for name, given in filters.items() for pair in pairs(name, given))


def _share(fraction: object) -> str:
    return f"{fraction:.0%}" if isinstance(fraction, float) else "-"
