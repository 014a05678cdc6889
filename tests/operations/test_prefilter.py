"""Redaction with its prefilter gives what it gives when it reads everything."""

import json
import random

import pytest

from otel_feedback.otlp.spans import split_content, split_traces
from otel_feedback.otlp.values import write_value
from otel_feedback.service.privacy.prefilter import Prefilter
from otel_feedback.service.privacy.redaction import Redaction, Redactor
from tests.support import wire

EMAIL = r"[\w.+-]+@[\w-]+\.\w+"
PATTERNS = [
    EMAIL, r"\b\d{16}\b", r"^ada$", r"(?m)^key: \S+$", r"\Aada\z", r"\Bda\b", r"(?i)JOSÉ", r"\p{Han}{2}", r'"ada"',
    "😀.a", r"a\\b", r"ada\s+key", r"https://\S+", r"(?s)ada.key", r"[^\x00-\x7f]{2}", r"-\d{3}", r"^\d{3}$",
    r"\d{9,}", r"[]^@]e", r"[[:punct:]]{2}\t", r"\x{e9}|\100", r"(?P<name>a)da{1,2}?\n", r"\Qa@e\E", r"a{,2}",
    r"(?i)\x{212a}ey", r"é[^A]da",
]  # fmt: skip
WORDS = [
    "ada", "@", "example.com", "ada@example.com", "4111111111111111", "key: x", "josé", "é", "中文", "😀", " ", "\n",
    '"', "\\", "a\\b", "https://a/b", "a{,2}", "n", "u0061", "-", "\x01", "ada\nkey", '"/\t', "😀 a", "éada", '"ada"',
]  # fmt: skip
INTEGERS = [0, 99, 100, 127, 128, -1, -123, 10**8 - 1, 10**8, 10**15, 4111111111111111, 2**63 - 1]


def as_json(value, chance):
    """As some encoder would write it, or as none would."""
    if isinstance(value, str):
        needless, ascii_only, case = chance.choice([0, 0, 0, 0.2]), chance.random() < 0.5, chance.choice("xX")

        def escaped(character):
            if ord(character) < 0x10000 and chance.random() < (needless if character.isalnum() else 0.2):
                return f"\\u{ord(character):04{case}}"
            return (
                chance.choice(["/", "\\/"])
                if character == "/"
                else json.dumps(character, ensure_ascii=ascii_only)[1:-1]
            )

        return f'"{"".join(map(escaped, value))}"'
    if isinstance(value, dict):
        return "{" + ",".join(f"{as_json(key, chance)}:{as_json(item, chance)}" for key, item in value.items()) + "}"
    return f"[{as_json(value[0], chance)}]" if isinstance(value, list) else str(value)


def some_value(chance):
    value = "".join(chance.choices(WORDS, k=chance.randint(1, 3))) if chance.random() < 0.8 else chance.choice(INTEGERS)
    for _ in range(chance.randint(0, 4)):
        value = chance.choice(
            [[value], {"k": value}, {str(value): 0}, as_json(value, chance), as_json([value], chance)]
        )
    return value


def some_chunk(chance):
    value, place = some_value(chance), chance.randrange(4)
    if place == 0:
        record = wire.log({}, wire.TRACE, wire.ROOT_SPAN, 1, "gen_ai.choice")
        write_value(record.body, value)
        return split_content(wire.logs(record))[0][0]
    span = wire.span(wire.ROOT_SPAN, {"k": value} if place == 1 else {}, start_ns=1)
    span.events.add(attributes=wire.key_values({"k": value} if place == 2 else {}))
    return split_traces(wire.traces(span, resource={"k": value} if place == 3 else {}), ())[0][0]


@pytest.mark.slow
@pytest.mark.parametrize("pattern", PATTERNS)
def test_no_escape_anchor_or_integer_hides_a_match(pattern):
    quick, careful = (Redactor(Redaction([pattern], "#"), ()) for _ in range(2))
    careful._prefilter = Prefilter("")
    chance, changed = random.Random(pattern), 0
    for _ in range(600):
        chunk = some_chunk(chance)
        redacted = careful.chunk(chunk)
        assert quick.chunk(chunk) == redacted
        changed += redacted != chunk
    assert changed


def test_real_traces_without_an_address_are_not_opened():
    redactor = Redactor(Redaction([EMAIL]), ())
    text = json.dumps([{"content": json.dumps({"text": 'A "quoted" line\nand 中文 😀 @ home'})}])
    bodies = [wire.traces(wire.span(wire.ROOT_SPAN, {"input": text, "tokens": 12}))]
    bodies += [body for path in wire.SAMPLES.glob("*.pb") if b"@" not in (body := path.read_bytes())]
    for body in bodies:
        assert all(redactor.chunk(chunk) is chunk for chunk in split_traces(body, ())[0])
