"""Typed reading of users' JSON, with errors that name the field."""

import codecs
import re
from typing import Any, TypeVar

import msgspec

from otel_feedback.errors import InvalidInput, TooLarge
from otel_feedback.model.limits import MAX_REQUEST_CONTAINERS

T = TypeVar("T")

_LOCATED = re.compile(r"(.*?)(?: - at `(?:key` in `)?\$\.?(.*)`)?", re.S)
_NAMED = re.compile(r"Object (?:missing required|contains unknown) field `(.*)`", re.S)

# Half of a UTF-16 pair written as UTF-8, or a character that lost its last bytes. A lone first byte counts only where
# text was plainly cut: elsewhere it is another encoding, which deserves an error.
_HALF_CHARACTER = re.compile(
    rb"\xed[\xa0-\xbf][\x80-\xbf]"
    rb"|(?:\xf0[\x80-\xbf]{0,2}|[\xe0-\xef][\x80-\xbf])(?![\x80-\xbf])"
    rb"|[\xc2-\xef](?=\Z|\.\.\.|\xe2\x80\xa6)"
)
_SURROGATE_ESCAPE = re.compile(rb"\\(?:\\|ud[89ab]\w\w\\ud[c-f]\w\w|(ud[89a-f][0-9a-f]{2}))", re.I)
# Each matches JSON that has too many of these marks outside its strings.
_CROWDED = [
    re.compile(rb'(?:(?:"(?:[^"\\]++|\\.)*+"|[^"%b]++)*+[%b]){%d}+' % (marks, marks, MAX_REQUEST_CONTAINERS + 1), re.S)
    for marks in (rb"{\[", b",")
]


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
        return decode_mending(body, kind)
    except msgspec.ValidationError as error:
        raise _located(str(error), "") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InvalidInput(f"the body is not valid JSON: {error}", "body") from None


def decode_mending(body: bytes | msgspec.Raw, kind: Any = Any) -> Any:
    """As msgspec decodes JSON, but past a byte order mark, and with U+FFFD for each half character."""
    try:
        return msgspec.json.decode(body, type=kind)
    except msgspec.ValidationError:
        raise
    except (msgspec.DecodeError, UnicodeError):
        mended = bytearray(mend_utf8(bytes(body)).removeprefix(codecs.BOM_UTF8))
        for escape in _SURROGATE_ESCAPE.finditer(mended):
            if escape[1]:
                mended[escape.start(1) : escape.end(1)] = b"ufffd"  # in place, since the body may be very large
        return msgspec.json.decode(mended, type=kind)


def mend_utf8(text: bytes) -> bytes:
    """With U+FFFD for each half character, as is left when text is cut to a length in the middle of an emoji."""
    return text if text.isascii() else _HALF_CHARACTER.sub("\ufffd".encode(), text)


def check_json_size(body: bytes) -> None:
    """Before parsing: two bytes of JSON can become an object fifty times their size."""
    most = MAX_REQUEST_CONTAINERS
    may_be = len(body) > most and max(body.count(b"{") + body.count(b"["), body.count(b",")) > most
    if may_be and any(crowded.match(body) for crowded in _CROWDED):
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
