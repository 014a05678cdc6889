"""Taking fields out of an entry before any exporter sees it, so that no mapping can bring them back."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from otel_feedback.context.conventions import METADATA
from otel_feedback.errors import InvalidInput
from otel_feedback.model.entry import Entry, Review
from otel_feedback.model.record import FIELDS, FIELDS_BY_JSON_NAME, Context

_NEEDED = {
    "feedbackId",
    "timestamp",
    "feedbackType",
    "value",
    "traceId",
    "spanId",
    "linkStatus",
    "updatedAt",
    "revision",
}
_OMITTED = "[omitted]"


class Omission:
    def __init__(self, names: Sequence[str]) -> None:
        self.fields: set[str] = set()
        self._metadata_keys: set[str] = set()
        for name in names:
            if name.startswith(METADATA):
                self._metadata_keys.add(name.removeprefix(METADATA))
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

    def hidden_metadata(self, mapped: Iterable[str]) -> list[str]:
        """The names among these, as the `attributes` section has them, that fill omitted metadata."""
        keys = {name: name.removeprefix(METADATA) for name in mapped if name.startswith(METADATA)}
        return [name for name, key in keys.items() if key in self._metadata_keys or "metadata" in self.fields]

    def apply(self, entry: Entry) -> Entry:
        if entry.sent is None or not self._metadata_keys:
            return entry
        sent, derived = replace(entry.sent, **self._blank), entry.derived
        if "comment" in self.fields and sent.feedback_type == "comment" and isinstance(sent.value, str):
            sent.value = _OMITTED  # this type's value is the comment, and a record must have a value
        if sent.metadata:
            sent.metadata = self._kept_metadata(sent.metadata)
        kept = replace(
            entry,
            sent=sent,
            relay=entry.relay and self._kept(entry.relay),
            derived=derived and replace(derived, context=self._kept(derived.context)),
        )
        kept.review = self._kept_review(entry, kept)
        return kept

    def _kept(self, context: Context) -> Context:
        kept = {name: value for name, value in context.items() if name not in self.fields}
        if metadata := self._kept_metadata(kept.pop("metadata", {})):
            kept["metadata"] = metadata
        return kept

    def _kept_metadata(self, metadata: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in metadata.items() if key not in self._metadata_keys}

    def _kept_review(self, whole: Entry, kept: Entry) -> Review | None:
        review = whole.review
        if review is None or "review_status" in self.fields:
            return None
        if review.revision:  # Omitting changes the revision, but not whether the review covers it.
            review = replace(review, revision=kept.revision if whole.current_review else _OMITTED)
        return replace(review, reviewer="") if "reviewed_by" in self.fields else review
