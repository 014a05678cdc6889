"""Reads one span's attributes by the libraries' conventions and the user's mapping."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from otel_feedback.context import libraries
from otel_feedback.context.libraries import MLFLOW_MARK, MODEL_CALL, PLAIN, Key
from otel_feedback.errors import InvalidInput
from otel_feedback.model.limits import MAX_TAGS
from otel_feedback.model.record import CONTEXT_FIELDS, ENTITY_TYPES, FACT_FIELDS, FIELDS, Context
from otel_feedback.model.span_attributes import MESSAGE_KEYS, RESPONSE_ID, attribute_text, parse_json

MAX_TAG_CHARS = 256
METADATA = "metadata."
"""A mapped field that starts so fills a key of the feedback's metadata."""
Attributes = Mapping[str, Any]
_Row = tuple[str, str, tuple[str, ...], Callable[[str, Any], Any]]  # field, attribute, path inside it, reader
_MAX_USAGE = 10**12  # on one span; so a trace's sum fits in 64 bits
_PERSON = ("user_id", "organization_id")
_MAPPABLE = {FIELDS[name].json_name: name for name in CONTEXT_FIELDS if name not in FACT_FIELDS}


class Lookup:
    """A table of fields and their keys, ready to be read from attributes."""

    def __init__(self, table: Mapping[str, Iterable[Key]]) -> None:
        self._rows: list[_Row] = [
            (field, name, tuple(path), _reader(field))
            for field, keys in table.items()
            for name, *path in ((key,) if isinstance(key, str) else key for key in keys)
        ]
        self.keys = frozenset(row[1] for row in self._rows)
        self.paths: dict[str, set[tuple[str, ...]]] = {}
        for _, key, path, _ in self._rows:
            if path:
                self.paths.setdefault(key, set()).add(path)
        # An application's spans have few distinct sets of keys, so the table is seldom searched.
        self._rows_for = lru_cache(maxsize=1024)(self._select)
        self._rows_by_key = lru_cache(maxsize=1024)(self._select_by_key)

    def _select(self, present: frozenset[str]) -> list[_Row]:
        rows = [row for row in self._rows if row[1] in present]
        return [(*row[:3], _unquoting(row[3])) for row in rows] if MLFLOW_MARK in present else rows

    def _select_by_key(self, present: frozenset[str]) -> list[tuple[str, list[_Row]]]:
        return [(key, [row for row in self._rows_for(present) if row[1] == key]) for key in present & self.keys]

    def read(self, attributes: Attributes, present: frozenset[str]) -> Context:
        """Each field's first usable value. `present` holds at least those of `keys` that the span has."""
        found: Context = {}
        opened: dict[str, Any] = {}
        for field, key, path, reader in self._rows_for(present):
            if field not in found:
                if not path:
                    raw = attributes[key]
                else:
                    if key not in opened:
                        opened[key] = parse_json(attributes[key])
                    raw = _follow(opened[key], path)
                if raw is not None and (value := reader(key, raw)) is not None:
                    found[field] = value
        return found

    def read_all(self, holders: Iterable[tuple[Attributes, frozenset[str]]]) -> set[tuple[str, Any]]:
        """Every field and value that any of the keys gives, in any of these attributes."""
        found, seen = set(), set()
        for attributes, present in holders:
            for key, rows in self._rows_by_key(present):
                raw = attributes[key]
                if type(raw) is str:  # most spans repeat their parent's
                    if (mark := (key, raw, MLFLOW_MARK in present)) in seen:
                        continue
                    seen.add(mark)
                opened = parse_json(raw) if key in self.paths else raw
                found |= {(field, read(key, _follow(opened, path) if path else raw)) for field, _, path, read in rows}
        return {(field, value) for field, value in found if value is not None}


class Conventions:
    """The built-in conventions under a user's mapping, such as `{"userId": ["app.user", "app.visitor"]}`."""

    def __init__(self, mapping: Mapping[str, str | Sequence[str]] | None = None) -> None:
        self.mapping = dict(mapping or {})
        mapped = {_mapped_field(name): _mapped_keys(name, keys) for name, keys in self.mapping.items()}
        readings = {field: [reading for key in keys for reading in _readings(key)] for field, keys in mapped.items()}
        self.mapped = Lookup(readings)
        self.keys: frozenset[str] = _BUILT_IN_KEYS | self.mapped.keys
        """Every attribute that rehydration can read."""
        threads = [*mapped.get("thread_id", ()), *mapped.get("session_id", ())]
        self.thread_keys = _plain_keys([*threads, *_CONTEXT["thread_id"], *_CONTEXT["session_id"]])
        """The attributes that group traces into a conversation. Many libraries have only a session id."""
        self.message_keys = _plain_keys([*mapped.get("message_id", ()), *MESSAGE_KEYS])
        """The attributes by which a message id finds a span, the preferred one first."""
        self.mark_keys = tuple(key for key in self.message_keys if key != RESPONSE_ID)
        """Those of them that the application sets, as against the model's provider."""
        self.by_field = {
            name: Lookup({name: (*readings.get(name, ()), *_CONTEXT[name])})
            for name in (*_PERSON, "session_id", "thread_id")
        }
        self.people = Lookup({name: (*readings.get(name, ()), *_CONTEXT[name]) for name in _PERSON})
        self.id_paths = self.people.paths
        """For an attribute that holds JSON or a map, the paths to people inside it. Redaction leaves them alone."""
        people = [key for name in _PERSON for key in (*mapped.get(name, ()), *_CONTEXT[name])]
        self.id_keys = _plain_keys([*people, *self.thread_keys, *self.message_keys])
        """The attributes by which traces are linked and erased, which redaction must leave alone."""


def read_role(attributes: Attributes, present: frozenset[str]) -> str:
    """An entity type, or one of the other roles in `libraries`."""
    for key, roles in _role_tables(present):
        value = attributes[key]
        if isinstance(value, str) and (role := roles.get(value) or roles.get(value.strip('"').lower())):
            is_search = role == "workflow_step" and attributes.get(libraries.OPERATION) == libraries.SEARCH_STEP
            return libraries.RETRIEVER if is_search else role
    if libraries.HAYSTACK_TYPE in present:
        component = str(attributes[libraries.HAYSTACK_TYPE])
        return next((role for ending, role in libraries.HAYSTACK_ROLES.items() if component.endswith(ending)), PLAIN)
    return PLAIN if present.isdisjoint(libraries.MODEL_CALL_KEYS) else MODEL_CALL


@lru_cache(maxsize=1024)
def _role_tables(present: frozenset[str]) -> list[tuple[str, dict[str, str]]]:
    return [(key, roles) for key, roles in libraries.ROLES.items() if key in present]


def read_entity(entity_type: str, span_name: str, attributes: Attributes, present: frozenset[str]) -> Context:
    """The entity that a span of this type stands for."""
    entity = _ENTITIES[entity_type].read(attributes, present)
    entity["entity_type"] = entity_type
    if "entity_name" not in entity:
        if entity_type == "agent" and present.issuperset(libraries.CREW_AGENT):
            span_name = str(attributes[libraries.CREW_AGENT[1]]).strip()
        elif libraries.OPERATION in present:
            span_name = f"{span_name} ".removeprefix(f"{attributes[libraries.OPERATION]} ").strip()
        elif entity_type == "agent" and not libraries.WRAPPER_NAME.fullmatch(span_name):
            span_name = span_name.removesuffix(".run")
        name = attribute_text("", span_name)
        # The Vercel SDK names the span of a nameless agent after its model.
        if name and not (libraries.REQUEST_MODEL in present and name == attributes[libraries.REQUEST_MODEL]):
            entity["entity_name"] = name
    if len(name := entity.get("entity_name", "")) >= 16 and entity_type != "tool":
        entity["entity_name"] = libraries.RANDOM_ID.sub("", name).lstrip("-_:. ")
        if not entity["entity_name"]:
            del entity["entity_name"]
    return entity


def read_named_agent(attributes: Attributes, present: frozenset[str]) -> Context:
    """The agent that a span says it belongs to, without being that agent's own span."""
    if present.isdisjoint(_NAMED_AGENT.keys):
        return {}
    agent = _NAMED_AGENT.read(attributes, present)
    return {**agent, "entity_type": "agent"} if agent else agent


def _mapped_field(json_name: str) -> str:
    if json_name.startswith(METADATA) and json_name != METADATA:
        return json_name
    if json_name not in _MAPPABLE:
        choices = ", ".join(sorted(_MAPPABLE))
        raise InvalidInput(f"{json_name!r} is not a context field; choose from {choices} or metadata.KEY", json_name)
    return _MAPPABLE[json_name]


def _mapped_keys(json_name: str, keys: object) -> Sequence[str]:
    listed: Any = [keys] if isinstance(keys, str) else keys
    if not (isinstance(listed, Sequence) and listed and all(isinstance(key, str) and key for key in listed)):
        raise InvalidInput(f"{json_name} must be mapped to the name of an attribute, or a list of names", json_name)
    return listed


def _readings(key: str) -> list[Key]:
    """A dotted name as an attribute, then as a path into each shorter one."""
    parts = key.split(".")
    return [(".".join(parts[:cut]), *parts[cut:]) for cut in range(len(parts), 0, -1)]


def _plain_keys(keys: Iterable[Key]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(key for key in keys if isinstance(key, str)))


def _follow(value: Any, path: tuple[str, ...]) -> Any:
    """The value at a path. Any level may be JSON text, and the rest of the path may be one dotted key."""
    if len(path) == 1 and type(value) is dict:
        return value.get(path[0])
    for at, step in enumerate(path):
        value = parse_json(value)
        if isinstance(value, list) and step == "0" and value:
            value = value[0]
        elif not isinstance(value, Mapping):
            return None
        elif (rest := ".".join(path[at:])) in value:
            return value[rest]
        else:
            value = value.get(step)
    return value


def _unquoting(reader: Callable[[str, Any], Any]) -> Callable[[str, Any], Any]:
    def read(key: str, value: Any) -> Any:
        return reader(key, parse_json(value) if isinstance(value, str) and value.startswith('"') else value)

    return read


def _tags(key: str, value: Any) -> list[str] | None:
    listed = parse_json(value)
    texts = (attribute_text(key, tag) for tag in (listed if isinstance(listed, list | tuple) else [value]))
    return list(dict.fromkeys(tag for tag in texts if tag and len(tag) <= MAX_TAG_CHARS))[:MAX_TAGS] or None


def _amount(key: str, value: Any) -> float | None:
    if type(value) is str:
        with suppress(ValueError):
            value = float(value)
    return value if type(value) in (int, float) and 0 <= value <= _MAX_USAGE else None


def _metadata_value(key: str, value: Any) -> Any:
    """Numbers and booleans keep their type."""
    is_number = type(value) in (int, float) and abs(value) < 2**63
    return value if is_number or type(value) is bool else attribute_text(key, value)


def _entity_type(key: str, value: Any) -> str | None:
    text = (attribute_text(key, value) or "").lower()
    return text if text in ENTITY_TYPES else None


def _service_name(key: str, value: Any) -> str | None:
    text = attribute_text(key, value)
    return None if text and text.startswith("unknown_service") else text  # an SDK's stand-in for none


def _reader(field: str) -> Callable[[str, Any], Any]:
    if field.startswith(METADATA):
        return _metadata_value
    if field in libraries.USAGE:
        return _amount
    if field.endswith("entity_type"):
        return _entity_type
    return {"tags": _tags, "service_name": _service_name}.get(field, attribute_text)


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
OF_CALL = Lookup({name: _CONTEXT[name] for name in ("model", "entity_version_id")})
USAGE = Lookup(libraries.USAGE)
INNER_AGENT = Lookup({"entity_name": libraries.INNER_AGENT})
_ROLE_KEYS = libraries.MODEL_CALL_KEYS.union(libraries.ROLES, [libraries.HAYSTACK_TYPE])
_BUILT_IN_KEYS = _ROLE_KEYS.union(
    MESSAGE_KEYS,
    libraries.CREW_AGENT,
    (MLFLOW_MARK, libraries.ERROR_TYPE),
    *(lookup.keys for lookup in (BUILT_IN, USAGE, INNER_AGENT, *_ENTITIES.values())),
)
