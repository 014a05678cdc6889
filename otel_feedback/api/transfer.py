"""The operations on all of a tenant's feedback: export, import and rehydrate."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta
from starlette.responses import StreamingResponse

from otel_feedback.api.operation import HEADERS, Call, Operation
from otel_feedback.edge.context import reportable
from otel_feedback.model.filters import FILTER_TYPES
from otel_feedback.model.parsing import convert
from otel_feedback.model.requests import Request
from otel_feedback.model.responses import Response
from otel_feedback.model.transfer import (
    MAX_IMPORT_BATCH,
    ExportFormat,
    Imported,
    ImportRequest,
    Rehydrated,
    RehydrateRequest,
)
from otel_feedback.service.query.dataset import awaited_traces
from otel_feedback.service.query.export import export
from otel_feedback.service.write import bulk

_FILES = {
    "jsonl": ("application/x-ndjson", "feedback.jsonl"),
    "csv": ("text/csv", "feedback.csv"),
    "parquet": ("application/vnd.apache.parquet", "feedback.parquet"),
    **{form: ("application/x-ndjson", f"feedback-{form}.jsonl") for form in ("dataset", "sft", "dpo", "kto")},
}
_EXPORT_OPTIONS = {"format": ExportFormat, "deletions": bool, "counts": bool}


class _ExportRequest(Request):
    format: ExportFormat = "jsonl"
    deletions: bool = False
    counts: bool = False  # adds a last line that says what a training format left out


class AwaitedRequest(Request):
    trace_ids: Annotated[list[str], Meta(max_length=MAX_IMPORT_BATCH)]


class Awaited(Response):
    trace_ids: list[str]


def _export(call: Call) -> StreamingResponse:
    options = {name: call.query.pop(name) for name in _EXPORT_OPTIONS if name in call.query}
    request = convert(options, _ExportRequest, strict=False)
    pieces = export(call.core, call.tenant, call.conditions(), request.format, request.deletions, request.counts)
    media_type, name = _FILES[request.format]
    headers = HEADERS | {"content-disposition": f'attachment; filename="{name}"'}
    # The first piece is read here, while a failure can still have a status.
    return StreamingResponse(_body(next(pieces), pieces), headers=headers, media_type=media_type)


def _body(first: bytes, rest: Iterator[bytes]) -> Iterator[bytes]:
    """A failure drops the connection before the body's end mark, which every HTTP client reports."""
    yield first
    try:
        yield from rest
    except Exception as error:
        raise reportable(error) from None


TRANSFER_OPERATIONS = [
    Operation(
        "GET", "/export", "read", "Stream all matching feedback as a file", _export, str,
        query=_EXPORT_OPTIONS | FILTER_TYPES, media_types=tuple(dict.fromkeys(kind for kind, _ in _FILES.values())),
    ),
    Operation(
        "POST", "/import", "write", "Import exported lines or plain records; a bad one is rejected alone",
        lambda call: bulk.import_records(call.core, call.tenant, call.body), Imported, ImportRequest,
    ),
    Operation(
        "POST", "/import/awaited", "write", "Which of these traces have feedback, but no stored spans",
        lambda call: Awaited(awaited_traces(call.core, call.tenant, call.body.trace_ids)), Awaited, AwaitedRequest,
    ),
    Operation(
        "POST", "/rehydrate", "write", "Derive context again for the next batch of feedback",
        lambda call: bulk.rehydrate(call.core, call.tenant, call.body), Rehydrated, RehydrateRequest,
    ),
]  # fmt: skip
