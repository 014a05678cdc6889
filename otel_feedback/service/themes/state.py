"""What themes keep in a tenant's notes. It holds no words: names and examples are read from live records."""

import hashlib
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from otel_feedback.model.entry import Entry
from otel_feedback.service.themes.config import ThemesConfig
from otel_feedback.store.base import Reader

THEMES, EMBEDDINGS = "themes", "embeddings"
STATE = "state"
BLANK = ""
"""The key of a comment that is all white space."""

_MOST_CHARS = 2000  # more than a model reads


class Comment(msgspec.Struct, array_like=True, gc=False, eq=False):
    id: str
    page: str
    key: str  # of its text, and so of its embedding; repeats share it
    chars: int
    theme: str | None = None  # None until it has been read
    fit: int = 0  # its likeness to the theme, in thousandths

    def merit(self) -> int:
        """As an example or a name: typical, and short enough to read at a glance."""
        return self.fit - 3 * min(max(self.chars - 45, 0), 100)


class State(msgspec.Struct):
    model: str = ""  # its fingerprint
    evaluators: list[str] = []
    position: int = 0  # in the change feed
    pages: dict[str, str] = {}  # the version of each note that lists comments
    namesakes: dict[str, str] = {}  # by theme, the record whose comment names it


class View(NamedTuple):
    """A tenant's notes at one moment. Never changed, so threads share it."""

    state: State
    pages: dict[str, list[Comment]]

    def comments(self) -> list[Comment]:
        return [comment for page in self.pages.values() for comment in page]


@dataclass
class Theming:
    """A server's own part."""

    config: ThemesConfig
    problem: str | None = None  # why the model did not load
    views: dict[str, View] = field(default_factory=dict)  # by tenant

    def view(self, reader: Reader, tenant: str) -> View:
        self.views[tenant] = view = load(reader, self.views.get(tenant))
        return view


def load_state(reader: Reader) -> State:
    note = reader.notes(THEMES, [STATE]).get(STATE)
    return msgspec.msgpack.decode(note, type=State) if note else State()


def load(reader: Reader, earlier: View | None = None) -> View:
    """Reads only the pages that differ from the earlier view's."""
    state = load_state(reader)
    same = {key for key, version in state.pages.items() if earlier and earlier.state.pages.get(key) == version}
    pages = {key: page for key, page in earlier.pages.items() if key in same} if earlier else {}
    for key, note in reader.notes(THEMES, state.pages.keys() - same).items():
        pages[key] = msgspec.msgpack.decode(note, type=list[Comment])
    return View(state, dict(sorted(pages.items())))


def text_of(entry: Entry | None) -> str:
    """Its comment, on one line."""
    return " ".join((entry.sent.comment or "").split())[:_MOST_CHARS] if entry and entry.sent else ""


def key_of(secret: bytes, entry: Entry | None) -> str | None:
    """None if it has no comment."""
    if not (entry and entry.sent and entry.sent.comment):
        return None
    text = text_of(entry).casefold()
    return hashlib.blake2b(text.encode(), key=secret, digest_size=8, person=b"themes").hexdigest() if text else BLANK
