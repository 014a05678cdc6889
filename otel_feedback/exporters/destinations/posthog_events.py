"""Feedback as PostHog events.

PostHog merges rows whose uuid, event name, distinct id and day agree, so all four are fixed for each version.
"""

import hashlib
from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from otel_feedback.exporters.destinations.base import IdentityChanged, Item, Mapped, Memo, NeedsLink
from otel_feedback.exporters.omission import Omission
from otel_feedback.model.entry import UNDATED, Entry
from otel_feedback.model.record import CONTEXT_FIELDS, FACT_FIELDS, Feedback, as_text
from otel_feedback.model.times import NS_PER_MS, iso_ms, to_ms

AI, ANALYTICS = "ai", "analytics"
FEEDBACK, METRIC, RETRACTION = "$ai_feedback", "$ai_metric", "feedback_retracted"

_MAX_DISTINCT_ID_BYTES = 200
_NO_METRIC, _SPENT = -1, -2  # no version has been a metric yet; none may be again
_CONTEXT = [name for name in CONTEXT_FIELDS if name not in FACT_FIELDS]
_FIELDS = ("feedback_id", "feedback_type", "span_id", "source_id", "feedback_user_id", *_CONTEXT)
_fields = attrgetter(*_FIELDS)
_COMMON = {"$lib": "otel-feedback", "$geoip_disable": True}  # the sender's address is this server's
_LIFTED_KEYS = frozenset(("userId", "sessionId", "distinct_id", "token", "api_key"))
_encode = msgspec.json.Encoder().encode


class _Frozen(NamedTuple):
    """What the first attempt at a version fixed. The distinct id is kept as a digest: it names a person."""

    version: int
    timestamp_ms: int
    distinct_id: int
    metric_version: int  # the only version of this id that may be a metric


class Events:
    def __init__(self, tenant: str, omission: Omission, digest: Callable[[bytes], int], legacy: bool) -> None:
        self._tenant, self._digest, self._legacy = tenant, digest, legacy
        self._names_people = "feedback_user_id" not in omission.fields  # the traced user is mostly the author

    def of(self, entry: Entry, memo: Memo, replayed: bool) -> Mapped:
        record = entry.record()
        if record.trace_id is None and record.link_status != "none":
            raise NeedsLink
        people = self._people(record)
        choices = [*people, *_usable(record.trace_id), self._uuid(entry.id)]
        counts = entry.action == "create" and not isinstance(record.value, str)
        before = _Frozen(*memo) if memo else None
        distinct_id, timestamp_ms = choices[0], to_ms(record.timestamp)
        if before and before.version == entry.version:
            same = [choice for choice in choices if self._digest(choice.encode()) == before.distinct_id]
            if not same and not replayed:
                raise IdentityChanged
            distinct_id, timestamp_ms = (same or choices)[0], before.timestamp_ms
            counts = counts and bool(same)
        metric_version = before.metric_version if before else _NO_METRIC
        if counts and metric_version == _NO_METRIC:
            metric_version = entry.version
        elif metric_version == entry.version and not counts:
            metric_version = _SPENT

        shared, time, is_person = _properties(entry, record), iso_ms(timestamp_ms), distinct_id in people
        text = {"$ai_feedback_text": record.comment or as_text(record.value)}
        items = [self._item(entry, FEEDBACK, distinct_id, time, is_person, shared | text)]
        if counts and metric_version == entry.version:
            metric = {"$ai_metric_name": record.feedback_type, "$ai_metric_value": record.value}
            items.append(self._item(entry, METRIC, distinct_id, time, is_person, shared | metric))
        return Mapped(items, (entry.version, timestamp_ms, self._digest(distinct_id.encode()), metric_version))

    def retraction(self, deletion: Entry) -> Item:
        """It names no person and no trace: nothing of either is kept after a deletion."""
        time = iso_ms(deletion.version // NS_PER_MS)
        properties = {"feedback_id": deletion.id, **_standing(deletion), **_COMMON}
        return self._item(deletion, RETRACTION, self._uuid(deletion.id), time, False, properties)

    def _people(self, record: Feedback) -> list[str]:
        known = record.feedback_user_id, as_text((record.metadata or {}).get("userId")), record.user_id
        return _usable(*known) if self._names_people else []

    def _item(
        self, entry: Entry, name: str, distinct_id: str, time: str, is_person: bool, properties: dict[str, Any]
    ) -> Item:
        uuid = self._uuid(entry.id, entry.version, name)
        event = {"event": name, "uuid": uuid, "distinct_id": distinct_id, "timestamp": time, "properties": properties}
        if self._legacy:
            properties["$ignore_sent_at"] = True
            if not is_person:
                properties["$process_person_profile"] = False
        else:
            event["options"] = {"disable_skew_correction": True} | (
                {} if is_person else {"process_person_profile": False}
            )
        lane = ANALYTICS if name == RETRACTION or self._legacy else AI
        return Item(name, lane, _encode(event), uuid, once=name == METRIC)

    def _uuid(self, *parts: object) -> str:
        """Version 8, the one for a scheme of one's own."""
        h = hashlib.sha256(_encode((self._tenant, *parts))).hexdigest()
        return f"{h[:8]}-{h[8:12]}-8{h[12:15]}-8{h[15:18]}-{h[18:30]}"


def _usable(*ids: str | None) -> list[str]:
    return [text for text in ids if text and text.strip() and len(text.encode()) <= _MAX_DISTINCT_ID_BYTES]


def _properties(entry: Entry, record: Feedback) -> dict[str, Any]:
    metadata = record.metadata or {}
    # A `$` key is an instruction to PostHog, such as `$set`, and metadata can come from a browser.
    properties = {key: v for key, v in metadata.items() if key not in _LIFTED_KEYS and not key.startswith("$")}
    properties |= {name: v for name, v in zip(_FIELDS, _fields(record), strict=True) if v is not None}
    properties |= {"feedback_value": record.value, **_standing(entry), **_COMMON}
    for name, value in (
        ("feedback_source", record.feedback_source),
        ("$ai_trace_id", record.trace_id),
        ("$ai_session_id", record.session_id or as_text(metadata.get("sessionId"))),
        ("$groups", isinstance(metadata.get("$groups"), dict) and metadata["$groups"]),
    ):
        if value:
            properties[name] = value
    return properties


def _standing(entry: Entry) -> dict[str, str]:
    """`feedback_rank` sorts as text the way that writes outrank each other, so a query can find the current one."""
    if entry.action == "create":
        rank = "a" if entry.version == UNDATED else f"b{2**63 - entry.version:019d}"
    else:
        rank = f"c{entry.version:019d}{'d' if entry.action == 'delete' else ''}"
    return {"feedback_action": entry.action, "feedback_rank": rank}
