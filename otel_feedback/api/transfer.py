"""The operations on all of a tenant's feedback: export, import and rehydrate."""

from collections.abc import Iterator

from starlette.responses import StreamingResponse

from otel_feedback.api.operation import HEADERS, Call, Operation
from otel_feedback.edge.context import reportable
from otel_feedback.model.filters import FILTER_TYPES
from otel_feedback.model.parsing import convert
from otel_feedback.model.requests import Request
from otel_feedback.model.transfer import ExportFormat, Imported, ImportRequest, Rehydrated, RehydrateRequest
from otel_feedback.service.query.export import export
from otel_feedback.service.write import bulk

_FILES = {
    "jsonl": ("application/x-ndjson", "feedback.jsonl"),
    "csv": ("text/csv", "feedback.csv"),
    "dataset": ("application/x-ndjson", "feedback-dataset.jsonl"),
}
_EXPORT_OPTIONS = {"format": ExportFormat, "deletions": bool}


class _ExportRequest(Request):
    format: ExportFormat = "jsonl"
    deletions: bool = False


def _export(call: Call) -> StreamingResponse:
    options = {name: call.query.pop(name) for name in _EXPORT_OPTIONS if name in call.query}
    request = convert(options, _ExportRequest, strict=False)
    pieces = export(call.core, call.tenant, call.conditions(), request.format, request.deletions)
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
        "POST", "/rehydrate", "write", "Derive context again for the next batch of feedback",
        lambda call: bulk.rehydrate(call.core, call.tenant, call.body), Rehydrated, RehydrateRequest,
    ),
]  # fmt: skip
