"""Taking fields out of an entry before any exporter sees it, so that no mapping can bring them back."""

from collections.abc import Sequence

from msgspec.structs import replace

from otel_feedback.errors import InvalidInput
from otel_feedback.model.entry import Entry
from otel_feedback.model.record import FIELDS, FIELDS_BY_JSON_NAME, Context

_NEEDED = {"feedbackId", "timestamp", "feedbackType", "value", "traceId", "spanId", "linkStatus", "updatedAt"}
_METADATA = "metadata."
_OMITTED = "[omitted]"


class Omission:
    def __init__(self, names: Sequence[str]) -> None:
        self.fields: set[str] = set()
        self._metadata_keys: set[str] = set()
        for name in names:
            if name.startswith(_METADATA):
                self._metadata_keys.add(name.removeprefix(_METADATA))
                continue
            field = FIELDS_BY_JSON_NAME.get("feedbackSource" if name == "source" else name)
            if name in _NEEDED:
                raise InvalidInput(f"{name} cannot be omitted; a filter can keep whole records back", "omit")
            if field is None:
                raise InvalidInput(f"{name} is not a field of feedback, such as userId or metadata.KEY", "omit")
            self.fields.add(field.name)
            self._metadata_keys.add(field.json_name)  # Mastra's apps repeat userId and the like in metadata
        self.hides_context = any(FIELDS[name].is_context for name in self.fields)
        self._blank = {name: "" if name == "feedback_source" else None for name in self.fields - {"review_status"}}

    def apply(self, entry: Entry) -> Entry:
        if entry.sent is None or not self._metadata_keys:
            return entry
        sent, derived = replace(entry.sent, **self._blank), entry.derived
        if "comment" in self.fields and sent.feedback_type == "comment" and isinstance(sent.value, str):
            sent.value = _OMITTED  # this type's value is the comment, and a record must have a value
        if sent.metadata:
            sent.metadata = {key: v for key, v in sent.metadata.items() if key not in self._metadata_keys}
        return replace(
            entry,
            sent=sent,
            relay=entry.relay and self._kept(entry.relay),
            derived=derived and replace(derived, context=self._kept(derived.context)),
            review=None if "review_status" in self.fields else entry.review,
        )

    def _kept(self, context: Context) -> Context:
        return {name: value for name, value in context.items() if name not in self.fields}
