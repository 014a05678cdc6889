"""Typed reading of users' JSON, with errors that name the field."""

import re
from typing import Any, TypeVar

import msgspec

from otel_feedback.errors import InvalidInput, TooLarge
from otel_feedback.model.limits import MAX_REQUEST_CONTAINERS

T = TypeVar("T")

_LOCATED = re.compile(r"(.*?)(?: - at `(?:key` in `)?\$\.?(.*)`)?", re.S)
_NAMED = re.compile(r"Object (?:missing required|contains unknown) field `(.*)`", re.S)


def convert(data: object, kind: type[T], *, path: str = "", strict: bool = True) -> T:
    """`data` as `kind`. Without `strict`, numbers and booleans may come as text."""
    try:
        return msgspec.convert(data, kind, strict=strict)
    except msgspec.ValidationError as error:
        raise _located(str(error), path) from None


def decode_json(body: bytes, kind: Any = Any) -> Any:
    if not body:
        raise InvalidInput("the request needs a JSON body", "root")
    check_json_size(body)
    try:
        return msgspec.json.decode(body, type=kind)
    except msgspec.ValidationError as error:
        raise _located(str(error), "") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InvalidInput(f"the body is not valid JSON: {error}", "body") from None


def check_json_size(body: bytes) -> None:
    """Before parsing: two bytes of JSON can become an object fifty times their size."""
    most = MAX_REQUEST_CONTAINERS
    if len(body) > most and max(body.count(b"{") + body.count(b"["), body.count(b",")) > most:
        raise TooLarge(f"a JSON request may hold at most {most} objects and arrays, and as many commas")


def within(path: str, error: InvalidInput) -> InvalidInput:
    """The same error, its field seen from further out."""
    return InvalidInput(str(error), ".".join(filter(None, (path, error.field))))


def _located(text: str, path: str) -> InvalidInput:
    located = _LOCATED.fullmatch(text)
    message, inner = (located[1], located[2] or "") if located else (text, "")
    named = _NAMED.fullmatch(message)
    parts = (path, re.sub(r"\[(\d+)\]", r".\1", inner).replace("[...]", "").lstrip("."), named and named[1])
    return InvalidInput(message, ".".join(filter(None, parts)) or "root")
