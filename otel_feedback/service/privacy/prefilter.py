"""One native scan that says where redaction has nothing to do.

Redaction reads each string alone, and JSON inside it through its escapes. To scan serialized bytes instead, the
pattern is widened: anchors are dropped, and each character may also be written as JSON escapes it, at any depth.
"""

import json
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import re2

# RE2's syntax, as far as telling what matches one character (an atom) from what joins atoms.
_ESCAPE = r"\\(?:[pPx]\{[^}]*\}|[pP].|x..|[0-7]{1,3}|.)"
_TOKEN = re.compile(
    r"(?P<unknown>\\[CQ])"
    r"|(?P<anchor>[$^]|\\[AzbB])"
    r"|\(\?(?:P?<\w+>|[\w-]*[:)])|\{(?:0|[1-9][0-9]*)(?:,(?:0|[1-9][0-9]*)?)?\}|[()|*+?]"
    rf"|(?P<atom>\[\^?\]?(?:\[:\^?[a-z]+:\]|{_ESCAPE}|[^\]])*\]|{_ESCAPE}|.)",
    re.S,
)
# No encoder escapes a letter, digit or backslash in this way, and they could spell a deeper level's escape.
_NEEDLESS_ESCAPE = r"\\u00(?i:3[0-9]|[46][1-9a-f]|[57][0-9a]|5c)"
_INTEGER_CHARS = 20
_MEMORY_BYTES = 64 << 20


def compile_pattern(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors, options.max_mem = False, _MEMORY_BYTES
    return re2.compile(pattern, options)


class Prefilter:
    """It may find what redaction then does not, and never the reverse."""

    def __init__(self, pattern: str) -> None:
        self._integers = None
        try:
            self._text = compile_pattern(f"{_NEEDLESS_ESCAPE}|{_rewrite(pattern, _as_escaped)}")
            digits = compile_pattern(_rewrite(pattern, lambda atom: "0" if _finds(atom, "-0123456789") else "x"))
        except (re2.error, NotImplementedError):  # too large once widened, or of a rare syntax
            self._text = compile_pattern("")
            return
        finally:
            _beyond_ascii.cache_clear()
        if length := next((n for n in range(1, _INTEGER_CHARS + 1) if digits.search("0" * n)), None):
            # An AnyValue's int_value, in a varint of as many bytes as the least integer of that length needs.
            more_bytes = min(((10 ** (length - 1)).bit_length() - 1) // 7, 9)
            self._integers = re.compile(rb"\x18[\x80-\xff]{%d}" % more_bytes)

    def finds_in_text(self, text: bytes) -> bool:
        """For UTF-8 text, which may be JSON."""
        return self._text.search(text) is not None

    def finds_in_protobuf(self, message: bytes) -> bool:
        return self.finds_in_text(message) or bool(self._integers and self._integers.search(message))


def _rewrite(pattern: str, rewrite_atom: Callable[[str], str]) -> str:
    """The pattern with other atoms, and without its anchors."""
    once = cache(rewrite_atom)

    def rewrite(token: re.Match[str]) -> str:
        if token["unknown"]:
            raise NotImplementedError
        return once(token[0]) if token["atom"] else "(?:)" if token["anchor"] else token[0]

    return _TOKEN.sub(rewrite, pattern)


def _as_escaped(atom: str) -> str:
    """Each level of JSON doubles the backslashes, so an escape may start with any number."""
    found = [character for character in map(chr, range(128)) if not character.isalnum() and _finds(atom, character)]
    escapes = [f"u{ord(character):04x}" for character in found]
    escapes += [re.escape(json.dumps(character)[-2]) for character in found if character in '"/\\\b\f\n\r\t']
    if _finds(atom, _beyond_ascii()):
        escapes.append(r"u(?:00[89a-f]|0[1-9a-f].|[1-9a-f]..).(?:\\+ud[c-f]..)?")
    return rf"(?:{atom}|\\+(?i:{'|'.join(escapes)}))" if escapes else f"(?:{atom})"


def _finds(atom: str, characters: str | bytes) -> bool:
    """Whether the atom matches one of them under any flags. Ignoring case narrows a negated class."""
    return compile_pattern(f"(?s:{atom})|(?is:{atom})").search(characters) is not None


@cache
def _beyond_ascii() -> bytes:
    return "".join(map(chr, range(128, 0x110000))).encode(errors="ignore")
