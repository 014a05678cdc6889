"""Reads one span's attributes by the libraries' conventions and the user's mapping."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from otel_feedback.context import libraries
from otel_feedback.context.libraries import MODEL_CALL, PLAIN, Key
from otel_feedback.errors import InvalidInput
from otel_feedback.model.limits import MAX_TAGS
from otel_feedback.model.record import ENTITY_TYPES, FIELDS, Context
from otel_feedback.model.span_attributes import MESSAGE_KEYS, attribute_text, parse_json

MAX_TAG_CHARS = 256
_PERSON = ("user_id", "organization_id")
Attributes = Mapping[str, Any]
_FIELD_OF_JSON_NAME = {field.json_name: field.name for field in FIELDS.values() if field.is_context}


class Lookup:
    """A table of fields and their keys, ready to be read from attributes."""

    def __init__(self, table: Mapping[str, Iterable[Key]]) -> None:
        self._rows = [
            (field, key, ()) if isinstance(key, str) else (field, key[0], key[1:])
            for field, keys in table.items()
            for key in keys
        ]
        self.keys = frozenset(key for _, key, _ in self._rows)
        self.paths: dict[str, set[tuple[str, ...]]] = {}
        for _, key, path in self._rows:
            if path:
                self.paths.setdefault(key, set()).add(path)
        # An application's spans have few distinct sets of keys, so the table is seldom searched.
        self._rows_for = lru_cache(maxsize=1024)(self._select)

    def _select(self, present: frozenset[str]) -> list[tuple[str, str, tuple[str, ...]]]:
        return [row for row in self._rows if row[1] in present]

    def read(self, attributes: Attributes, present: frozenset[str]) -> Context:
        """Each field's first usable value. `present` holds at least those of `keys` that the span has."""
        found: Context = {}
        for field, key, path in self._rows_for(present):
            if field not in found:
                raw = _follow(attributes[key], path) if path else attributes[key]
                if value := _READERS.get(field, attribute_text)(key, raw):
                    found[field] = value
        return found

    def read_all(self, attributes: Attributes, present: frozenset[str]) -> set[tuple[str, str]]:
        """Every field and text that any of the keys gives."""
        return {
            (field, text)
            for field, key, path in self._rows_for(present)
            if (text := attribute_text(key, _follow(attributes[key], path)))
        }


class Conventions:
    """The built-in conventions under a user's mapping, such as `{"organizationId": "app.customer"}`."""

    def __init__(self, mapping: Mapping[str, str] | None = None) -> None:
        mapped = {_mapped_field(name, key): key for name, key in (mapping or {}).items()}
        self.mapped = Lookup({field: _readings(key) for field, key in mapped.items()})
        self.keys: frozenset[str] = _BUILT_IN_KEYS | self.mapped.keys
        """Every attribute that rehydration can read."""
        threads = [
            mapped.get("thread_id"),
            mapped.get("session_id"),
            *_CONTEXT["thread_id"],
            *_CONTEXT["session_id"],
        ]
        self.thread_keys = _plain_keys(threads)
        """The attributes that group traces into a conversation. Many libraries have only a session id."""
        self.message_keys = _plain_keys([mapped.get("message_id"), *MESSAGE_KEYS])
        """The attributes by which a message id finds a span, the preferred one first."""
        people = [key for name in _PERSON for key in (mapped.get(name), *_CONTEXT[name])]
        self.people = Lookup(
            {name: (*(_readings(mapped[name]) if name in mapped else ()), *_CONTEXT[name]) for name in _PERSON}
        )
        self.id_paths = self.people.paths
        """For an attribute that holds JSON or a map, the paths to people inside it. Redaction leaves them alone."""
        self.id_keys = _plain_keys([*people, *self.thread_keys, *self.message_keys])
        """The attributes by which traces are linked and erased, which redaction must leave alone."""

    def is_model_call(self, attributes: Attributes) -> bool:
        return read_role(attributes, _ROLE_KEYS.intersection(attributes)) == MODEL_CALL


def read_role(attributes: Attributes, present: frozenset[str]) -> str:
    """An entity type, or one of the other roles in `libraries`."""
    for key, roles in libraries.ROLES.items():
        if key in present and isinstance(value := attributes[key], str) and (role := roles.get(value.lower())):
            return role
    return PLAIN if present.isdisjoint(libraries.MODEL_CALL_KEYS) else MODEL_CALL


def read_entity(entity_type: str, span_name: str, attributes: Attributes, present: frozenset[str]) -> Context:
    """The entity that a span of this type stands for."""
    entity = _ENTITIES[entity_type].read(attributes, present)
    entity["entity_type"] = entity_type
    if "entity_name" not in entity:
        if libraries.OPERATION in present:
            span_name = f"{span_name} ".removeprefix(f"{attributes[libraries.OPERATION]} ").strip()
        name = attribute_text("", span_name)
        # The Vercel SDK names the span of a nameless agent after its model.
        if name and not (libraries.REQUEST_MODEL in present and name == attributes[libraries.REQUEST_MODEL]):
            entity["entity_name"] = name
    return entity


def read_named_agent(attributes: Attributes, present: frozenset[str]) -> Context:
    """The agent that a span says it belongs to, without being that agent's own span."""
    agent = _NAMED_AGENT.read(attributes, present)
    return {**agent, "entity_type": "agent"} if agent else agent


def _mapped_field(json_name: str, key: object) -> str:
    if json_name not in _FIELD_OF_JSON_NAME:
        choices = ", ".join(sorted(_FIELD_OF_JSON_NAME))
        raise InvalidInput(f"{json_name!r} is not a context field; choose from {choices}", json_name)
    if not isinstance(key, str) or not key:
        raise InvalidInput(f"{json_name} must be mapped to the name of an attribute", json_name)
    return _FIELD_OF_JSON_NAME[json_name]


def _readings(key: str) -> list[Key]:
    """A dotted name as an attribute, then as a path into each shorter one."""
    parts = key.split(".")
    return [(".".join(parts[:cut]), *parts[cut:]) for cut in range(len(parts), 0, -1)]


def _plain_keys(keys: Iterable[Key | None]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(key for key in keys if isinstance(key, str)))


def _follow(value: Any, path: tuple[str, ...]) -> Any:
    for at, step in enumerate(path):
        value = parse_json(value)
        if not isinstance(value, Mapping):
            return None
        if (rest := ".".join(path[at:])) in value:
            return value[rest]
        value = value.get(step)
    return value


def _tags(key: str, value: Any) -> list[str]:
    listed = parse_json(value)
    texts = (attribute_text(key, tag) for tag in (listed if isinstance(listed, list | tuple) else [value]))
    return list(dict.fromkeys(tag for tag in texts if tag and len(tag) <= MAX_TAG_CHARS))[:MAX_TAGS]


def _entity_type(key: str, value: Any) -> str | None:
    text = (attribute_text(key, value) or "").lower()
    return text if text in ENTITY_TYPES else None


def _service_name(key: str, value: Any) -> str | None:
    text = attribute_text(key, value)
    return None if text and text.startswith("unknown_service") else text  # an SDK's stand-in for none


_READERS: dict[str, Any] = {"tags": _tags, "service_name": _service_name} | {
    name: _entity_type for name in FIELDS if name.endswith("entity_type")
}
_CONTEXT = {name: (str(FIELDS[name].attribute), *keys) for name, keys in libraries.CONTEXT.items()}
BUILT_IN = Lookup(_CONTEXT)
_NAMED_AGENT = Lookup(libraries.ENTITIES["agent"])
_ENTITIES = {
    entity_type: Lookup(
        {
            name: (
                *libraries.ANY_ENTITY.get(name, ()),
                *libraries.ENTITIES.get(entity_type, {}).get(name, ()),
            )
            for name in ("entity_id", "entity_name", "entity_version_id")
        }
    )
    for entity_type in ENTITY_TYPES
}
_ROLE_KEYS = libraries.MODEL_CALL_KEYS.union(libraries.ROLES)
_BUILT_IN_KEYS = _ROLE_KEYS.union(MESSAGE_KEYS, BUILT_IN.keys, *(lookup.keys for lookup in _ENTITIES.values()))
