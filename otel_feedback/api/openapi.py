"""The OpenAPI document, derived from the operations and from the record's fields."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from otel_feedback.api.operation import PREFIX, Operation, json_response
from otel_feedback.model.filters import FILTER_TYPES
from otel_feedback.model.record import FIELDS_BY_JSON_NAME, Feedback
from otel_feedback.model.requests import SERVER_SET_FIELDS
from otel_feedback.model.responses import Failure

Schema = dict[str, Any]

_REFERENCE = "#/components/schemas/{name}"
_PLACEHOLDER = re.compile(r"\{(\w+)(?::\w+)?\}")
_FAILURES = (400, 401, 403, 404, 409, 413, 415, 503)
_NULL = {"type": "null"}


def openapi_route(operations: Sequence[Operation]) -> Route:
    """The document holds no data, so it needs no key. It is built when first asked for."""
    built = cache(lambda: document(operations))

    async def serve(_: Request) -> Response:
        return json_response(built())

    return Route("/openapi.json", serve)


def document(operations: Sequence[Operation]) -> Schema:
    schemas = _Schemas([Feedback, Failure, *FILTER_TYPES.values(), *(t for op in operations for t in _types(op))])
    paths: dict[str, Schema] = {}
    for operation in operations:
        path = PREFIX + _PLACEHOLDER.sub(r"{\1}", operation.path)
        paths.setdefault(path, {})[operation.method.lower()] = _describe(operation, schemas)
    failure = _json_content(schemas.of(Failure))
    return {
        "openapi": "3.1.0",
        "info": {"title": "otel-feedback", "version": version("otel-feedback")},
        "paths": paths,
        "security": [{"key": []}, {}],
        "components": {
            "schemas": schemas.components,
            "responses": {str(code): {"description": HTTPStatus(code).phrase, **failure} for code in _FAILURES},
            "securitySchemes": {
                "key": {"type": "http", "scheme": "bearer", "description": "Needed once the server has auth.keys."}
            },
        },
    }


class _Schemas:
    """JSON Schemas of Python types. Feedback input and filters are typed as plain objects, and spelt out here."""

    def __init__(self, types: Sequence[Any]) -> None:
        schemas, components = msgspec.json.schema_components(types, ref_template=_REFERENCE)
        self._schemas = {id(kind): _referring(schema) for kind, schema in zip(types, schemas, strict=True)}
        self.components: Schema = _referring(components)
        record = self.components["Feedback"]
        fields = {name: _without(schema, "default") for name, schema in record["properties"].items()}
        record |= {"description": "An unset field is null.", "properties": fields, "required": [*FIELDS_BY_JSON_NAME]}
        required = ["feedbackType", "value"]
        self.components["FeedbackInput"] = {
            "description": "The server supplies feedbackId and timestamp if they are left out.",
            "type": "object",
            "properties": {
                name: schema if name in (*required, "reviewStatus") else _nullable(schema)
                for name, schema in fields.items()
                if name not in SERVER_SET_FIELDS
            },
            "required": required,
        }
        self.components["Filters"] = {
            "description": "All must hold. A null filter is skipped.",
            "type": "object",
            "properties": {name: _nullable(self.of(kind)) for name, kind in FILTER_TYPES.items()},
            "additionalProperties": False,
        }

    def of(self, kind: Any) -> Schema:
        schema: Schema = self._schemas[id(kind)]
        return schema


def _answers(operation: Operation) -> tuple[Any, ...]:
    return operation.response if isinstance(operation.response, tuple) else (operation.response,)


def _types(operation: Operation) -> Iterable[Any]:
    return (*_answers(operation), operation.body, *operation.query.values())


def _describe(operation: Operation, schemas: _Schemas) -> Schema:
    in_path = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string", "minLength": 1}}
        for name in _PLACEHOLDER.findall(operation.path)
    ]
    words = re.findall(r"\w+", _PLACEHOLDER.sub(r"by \1", operation.path))
    answer = _any_of([schemas.of(kind) for kind in _answers(operation)])
    described = {
        "operationId": operation.method.lower() + "".join(word[0].upper() + word[1:] for word in words),
        "summary": operation.summary,
        "parameters": in_path + [_parameter(name, schemas.of(kind)) for name, kind in operation.query.items()],
        "responses": {
            "200": {"description": "Success", "content": {kind: {"schema": answer} for kind in operation.media_types}},
            **{str(code): {"$ref": f"#/components/responses/{code}"} for code in _FAILURES},
        },
    }
    if operation.scope:
        described["description"] = f"A key needs the `{'` or `'.join(operation.scopes)}` scope."
    if operation.body:
        described["requestBody"] = {"required": True, **_json_content(schemas.of(operation.body))}
    return described


def _parameter(name: str, schema: Schema) -> Schema:
    """Of a parameter's encodings, the one that OpenAPI can state: objects as JSON text, lists as repeats."""
    choices = [choice for choice in _choices(schema) if choice != _NULL]
    if any("$ref" in choice or choice.get("type") == "object" for choice in choices):
        return {"name": name, "in": "query", **_json_content(_any_of(choices))}
    lists = [choice for choice in choices if choice.get("type") == "array"]
    return {"name": name, "in": "query", "schema": _any_of(lists or choices)}


def _referring(schema: Any) -> Any:
    """A copy in which plain objects that have a title refer to the component of that name."""
    if isinstance(schema, list):
        return list(map(_referring, schema))
    if not isinstance(schema, dict):
        return schema
    if schema.get("title") in ("FeedbackInput", "Filters"):
        return {"$ref": _REFERENCE.format(name=schema["title"])}
    return {key: _referring(value) for key, value in schema.items()}


def _choices(schema: Schema) -> list[Schema]:
    return list(schema.get("anyOf", [schema]))


def _any_of(choices: list[Schema]) -> Schema:
    return choices[0] if len(choices) == 1 else {"anyOf": choices}


def _nullable(schema: Schema) -> Schema:
    return schema if _NULL in _choices(schema) else {"anyOf": [*_choices(schema), _NULL]}


def _without(schema: Schema, keyword: str) -> Schema:
    return {key: value for key, value in schema.items() if key != keyword}


def _json_content(schema: Schema) -> Schema:
    return {"content": {"application/json": {"schema": schema}}}
