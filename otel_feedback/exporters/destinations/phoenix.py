"""Arize Phoenix: feedback as annotations."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from typing import Annotated, Any, NamedTuple
from urllib.parse import quote, urlencode

import httpx
import msgspec

from otel_feedback.exporters.destinations.annotations import (
    AnnotatingExporter,
    copy_id,
    details_of,
    is_label,
    target_of,
    with_comment,
)
from otel_feedback.exporters.destinations.base import (
    SPANS,
    Digest,
    Exporter,
    ExporterConfig,
    Item,
    Mapped,
    Memo,
    Reply,
    Token,
    bearer,
    encode_sorted,
    json_list,
)
from otel_feedback.exporters.destinations.otlp import joined
from otel_feedback.model.entry import Entry
from otel_feedback.model.times import iso
from otel_feedback.otlp.destination import Destination
from otel_feedback.otlp.http_sender import JSON_HEADERS, HttpSender, failure
from otel_feedback.otlp.sender import Outcome
from otel_feedback.service.core import Core

_DELETIONS = "deletions"  # a lane; the others are the kinds of target
_KINDS = "span", "trace", "session"
_RESERVED_NAMES = {"note": "feedback_note"}
_MISSING = re.compile(r"\w+ with IDs (.*) do not exist\.", re.S)
_ACCEPTED = Outcome("accepted")


class PhoenixConfig(ExporterConfig, kw_only=True):
    endpoint: str
    project: Annotated[str, msgspec.Meta(min_length=1)] | None = None
    api_key: Token | None = None
    rated_traces: bool = False

    def destination(self) -> Destination:
        headers = bearer(self.api_key) if self.api_key else {}
        if self.project and self.rated_traces:
            headers["x-project-name"] = self.project
        return self._destination(self.endpoint.rstrip("/").removesuffix("/v1/traces"), headers=headers)

    def open(self, core: Core, digest: Digest) -> Exporter:
        return PhoenixExporter(self, core.evaluators, digest)


class _Annotation(NamedTuple):
    identifier: str
    target_id: str
    moves: bool  # a copy may stand under another name or target, which Phoenix would keep beside this one


class _Row(msgspec.Struct):
    id: str
    name: str = ""
    identifier: str | None = None


class _Page(msgspec.Struct):
    data: list[_Row]
    next_cursor: str | None = None


class _Failed(Exception):
    """Ends a series of requests."""

    def __init__(self, outcome: Outcome, missing: str = "") -> None:
        self.outcome, self.missing = outcome, missing


class PhoenixExporter(AnnotatingExporter):
    max_request_items = 100  # deletions go one at a time, and the search for them must fit a URL

    def __init__(self, config: PhoenixConfig, evaluators: frozenset[str], digest: Digest) -> None:
        self.sender, self._evaluators, self._digest = HttpSender(config.destination()), evaluators, digest
        self._tenant, self._project = config.tenant, config.project

    def map(self, entry: Entry, memo: Memo, replayed: bool) -> Mapped:
        record = entry.record()
        target, name = target_of(record), _RESERVED_NAMES.get(record.feedback_type, record.feedback_type)
        identifier = copy_id(self._tenant, entry.id)
        result: dict[str, Any] = {"score": None, "label": record.label, "explanation": record.comment}
        if not isinstance(record.value, str):
            result["score"] = record.value
        elif is_label(record):
            result["label"] = record.value
        else:
            result["explanation"] = with_comment(record.value, record)
        annotation = {
            f"{target.kind}_id": target.id,
            "name": name,
            "identifier": identifier,
            "annotator_kind": "LLM" if record.feedback_source in self._evaluators else "HUMAN",
            "result": result,
            "metadata": details_of(record) | {"feedback_timestamp": iso(record.timestamp)},
        }
        here = {"place": self._digest(encode_sorted((name, target)))}
        ref = _Annotation(identifier, target.id, moves=bool(memo) and memo != here)
        item = Item("annotation", target.kind, encode_sorted(annotation), ref)
        # Until a move is confirmed, the copy may be in either place, or in neither.
        return Mapped([item], {"place": None} if ref.moves else here, here)

    def retract(self, deletion: Entry, memo: Memo) -> Mapped:
        identifier = copy_id(self._tenant, deletion.id)
        return Mapped([Item("annotation", _DELETIONS, identifier.encode(), identifier)])

    def send(self, lane: str, items: Sequence[Item]) -> Reply:
        if lane == SPANS:
            return self.sender.send("traces", joined(items))
        try:
            if lane == _DELETIONS:
                self._delete({item.ref for item in items})
                return _ACCEPTED
            self._delete({item.ref.identifier for item in items if item.ref.moves})
            return self._annotate(lane, items)
        except _Failed as failed:
            return self.sender.safe(failed.outcome)

    def _annotate(self, kind: str, items: Sequence[Item]) -> list[Outcome]:
        """Phoenix writes nothing if it lacks one target, so the request is repeated without those that it names."""
        ready = items
        while ready:
            body = msgspec.json.encode({"data": json_list(ready)})
            try:
                # Without `sync` it answers at once, and may lose the annotations later.
                self._call("POST", f"{kind}_annotations", {"sync": "true"}, body)
                break
            except _Failed as failed:
                known = [item for item in ready if f", {item.ref.target_id}, " not in failed.missing]
                if len(known) == len(ready):
                    raise
                ready = known
        written = {item.ref.identifier for item in ready}
        early = Outcome("early", f"Phoenix does not have its {kind}")
        return [_ACCEPTED if item.ref.identifier in written else early for item in items]

    def _delete(self, identifiers: set[str]) -> None:
        """A deletion names a project, and succeeds in the wrong one too. So each annotation is found first."""
        if not identifiers:
            return
        for project, kind in product(self._projects(), _KINDS):
            path = f"projects/{quote(project, safe='')}/{kind}_annotations"
            for row in self._rows(path, {"identifier": sorted(identifiers)}):
                if row.identifier in identifiers:  # a deletion without one would take all of the project's
                    self._call("DELETE", path, {"identifier": row.identifier, "delete_all": "true"})
                    identifiers.remove(row.identifier)
            if not identifiers:
                return

    def _projects(self) -> list[str]:
        """Their ids, the configured one's first."""
        rows = self._rows("projects", {"include_experiment_projects": "true"})
        return [row.id for row in sorted(rows, key=lambda row: self._project not in (row.name, row.id))]

    def _rows(self, path: str, query: dict[str, Any]) -> list[_Row]:
        page = self._call("GET", path, query | {"limit": 1000})
        rows = page.data
        while page.next_cursor:
            page = self._call("GET", path, query | {"limit": 1000, "cursor": page.next_cursor})
            rows += page.data
        return rows

    def _call(self, method: str, path: str, query: dict[str, Any], body: bytes | None = None) -> _Page:
        url = f"{self.sender.destination.base_url}/v1/{path}?{urlencode(query, doseq=True)}"
        reply = self.sender.call(method, url, _read, body, JSON_HEADERS)
        if isinstance(reply, Outcome):
            raise _Failed(reply)
        return reply


def _read(response: httpx.Response, body: bytes) -> _Page | Outcome:
    if not response.is_success:
        raise _Failed(failure(response, body), _missing_targets(body) if response.status_code == 404 else "")
    try:
        return _Page([]) if response.status_code == 204 else msgspec.json.decode(body, type=_Page)
    except (ValueError, RecursionError):
        return Outcome("misdirected", f"HTTP {response.status_code}, but not a reply of Phoenix's REST API")


def _missing_targets(body: bytes) -> str:
    """The ids that a 404 names, each between two ", ". A session's id may itself hold one, so they are not split."""
    said = body.decode(errors="replace")
    with suppress(ValueError, RecursionError):
        said = msgspec.json.decode(body, type=dict[str, str]).get("detail", "")
    named = _MISSING.search(said)
    return f", {named[1]}, " if named else ""
