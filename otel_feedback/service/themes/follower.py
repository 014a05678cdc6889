"""Following the change feed, to embed each new comment once, give it a theme, and forget it when it goes.

The feed is followed apart from embedding, so a deletion never waits for a backlog. Vectors stay in the store: memory
holds only their sum for each theme.
"""

import secrets
from collections.abc import Collection, Sequence
from itertools import islice

import msgspec
import numpy as np

from otel_feedback.model.entry import Entry
from otel_feedback.model.themes import OTHER
from otel_feedback.service.core import Core
from otel_feedback.service.leases import Lease
from otel_feedback.service.themes import grouping
from otel_feedback.service.themes.embedding import Model, Vectors
from otel_feedback.service.themes.sides import count_votes
from otel_feedback.service.themes.state import (
    BLANK,
    EMBEDDINGS,
    STATE,
    THEMES,
    Comment,
    key_of,
    load,
    load_state,
    text_of,
)
from otel_feedback.store.base import Reader, Transaction

_CHANGES_AT_ONCE, _READS_A_STEP = 1024, 16
_TEXTS_A_STEP = 128
_PAGE_COMMENTS = 512
_WINDOW = 3000  # the most texts that are clustered at once, which takes memory by their square
_VOTES_A_TEXT = 10  # its latest, which say whether it is a complaint
_REGROUP_SHARE = 0.1
_SEARCH_SHARE, _SEARCH_NS = 0.02, 30 * 10**9
_RENEW_NS = 10 * 10**9


class Follower:
    """One tenant's, for as long as its steps succeed and it holds the lease."""

    def __init__(self, core: Core, tenant: str, lease: Lease, model: Model) -> None:
        self._core, self._tenant, self._lease, self._model = core, tenant, lease, model
        self._comments: dict[str, Comment] = {}
        self._copies: dict[str, list[Comment]] = {}  # by key, in the order in which they came or were read
        self._unread: dict[str, None] = {}  # keys, oldest first
        self._centers = grouping.Centers(model.width)
        self._changed_pages: set[str] = set()
        self._changed_vectors: dict[str, bytes | None] = {}
        self._has_removed = False
        self._read_since_search = self._read_since_regroup = self._saved_ns = self._searched_ns = 0
        with core.store.read(tenant) as reader:
            self._state, pages = load(reader)
            self._saved = msgspec.msgpack.encode(self._state)
            self._pages = {name: {comment.id: comment for comment in page} for name, page in pages.items()}
            for page in pages.values():
                for comment in page:
                    self._index(comment)
                keys = [own.key for own in page if own.theme not in (None, OTHER) and self._copies[own.key][0] is own]
                for key, vector in zip(keys, self._vectors(reader, keys), strict=True):
                    self._centers.add(self._theme(key), vector)
        self._needs_search = bool(self._comments)  # its predecessor may have been about to
        self._state.model = model.fingerprint
        if self._state.evaluators != sorted(core.evaluators):
            self._state.evaluators, self._state.position = sorted(core.evaluators), 0

    def is_current(self) -> bool:
        """False if another server has had a turn."""
        with self._core.store.read(self._tenant) as reader:
            return msgspec.msgpack.encode(load_state(reader)) == self._saved

    def step(self) -> bool:
        """Returns whether more is waiting."""
        position = self._state.position
        if not (is_behind := self._follow()):
            self._read()
            self._search_if_due()
        # Renewing also when idle spares other servers from loading all this.
        is_due = self._comments and abs(self._core.now_ns() - self._saved_ns) > _RENEW_NS
        if self._changed_pages or self._state.position != position or is_due:
            self._save()
        return is_behind or bool(self._unread)

    def _follow(self) -> bool:
        for _ in range(_READS_A_STEP):
            with self._core.store.read(self._tenant) as reader:
                changes = reader.changes(self._state.position, _CHANGES_AT_ONCE)
                if not changes:
                    return False
                for change in changes:
                    self._apply(reader, change.entry)
            self._state.position = changes[-1].seq
        return True

    def _apply(self, reader: Reader, entry: Entry) -> None:
        is_scored = entry.sent and entry.sent.feedback_source in self._core.evaluators
        key, old = None if is_scored else key_of(self._core.store.secret, entry), self._comments.get(entry.id)
        if old and old.key == key:
            return
        if old:
            self._remove(reader, old)
        if key is not None:
            self._add(Comment(entry.id, self._open_page(), key, len(text_of(entry))))

    def _add(self, comment: Comment) -> None:
        if copies := self._copies.get(comment.key):
            comment.theme, comment.fit = copies[0].theme, copies[0].fit
            self._needs_search = True  # repeats can make a theme, or a side of one
        elif comment.key == BLANK:
            comment.theme = OTHER
        self._pages.setdefault(comment.page, {})[comment.id] = comment
        self._changed_pages.add(comment.page)
        self._index(comment)

    def _index(self, comment: Comment) -> None:
        self._comments[comment.id] = comment
        self._copies.setdefault(comment.key, []).append(comment)
        if comment.theme is None:
            self._unread[comment.key] = None

    def _remove(self, reader: Reader, comment: Comment) -> None:
        key = comment.key
        del self._comments[comment.id], self._pages[comment.page][comment.id]
        self._changed_pages.add(comment.page)
        self._has_removed = True
        if len(self._copies[key]) > 1:
            self._copies[key].remove(comment)
            return
        if comment.theme not in (None, OTHER):
            self._centers.remove(self._theme(key), self._vectors(reader, [key])[0])
        del self._copies[key]
        self._unread.pop(key, None)
        self._changed_vectors[key] = None

    def _open_page(self) -> str:
        last = next(reversed(self._pages), "0")
        return last if last in self._pages and len(self._pages[last]) < _PAGE_COMMENTS else f"{int(last) + 1:08}"

    def _read(self) -> None:
        """The newest first, so that today's comments do not wait for an old store to be read."""
        keys = {self._copies[key][-1].id: key for key in islice(reversed(self._unread), _TEXTS_A_STEP)}
        if not keys:
            return
        with self._core.store.read(self._tenant) as reader:
            entries = reader.get(keys)
        # One that has just changed is next in the feed.
        texts = {key: text_of(entries[own]) for own, key in keys.items() if self._holds(entries.get(own), key)}
        vectors = self._model.embed(list(texts.values()))
        for key, vector in zip(texts, vectors, strict=True):
            del self._unread[key]
            self._changed_vectors[key] = vector.tobytes()
            self._copies[key] = self._copies.pop(key)
        self._move(list(texts), vectors, self._centers.nearest(vectors))
        self._read_since_search += len(texts)
        self._read_since_regroup += len(texts)
        self._needs_search = True

    def _holds(self, entry: Entry | None, key: str) -> bool:
        return key_of(self._core.store.secret, entry) == key

    def _search_if_due(self) -> None:
        """Look for themes among the latest texts. While there are few, and many are new, all are grouped afresh."""
        read, now_ns = len(self._copies) - len(self._unread), self._core.now_ns()
        is_fresh = read <= _WINDOW and self._read_since_regroup >= read * _REGROUP_SHARE
        is_late = abs(now_ns - self._searched_ns) > _SEARCH_NS
        if self._unread:  # in a backlog, whenever the window is about to overflow
            is_due = (read if is_fresh else self._read_since_search) + _TEXTS_A_STEP > _WINDOW or is_late
        else:
            is_due = is_fresh or is_late or self._read_since_search >= int(min(read, _WINDOW) * _SEARCH_SHARE)
        if not (self._needs_search and is_due):
            return
        latest = (key for key in reversed(self._copies) if key != BLANK and key not in self._unread)
        age_of = {key: age for age, key in enumerate(islice(latest, _WINDOW))}
        keys = sorted(age_of)  # so that the order of arrival decides no tie
        with self._core.store.read(self._tenant) as reader:
            vectors = self._vectors(reader, keys)
        repeats = np.array([len(self._copies[key]) for key in keys])
        chars = np.array([self._copies[key][0].chars for key in keys])
        records = [[comment.id for comment in self._copies[key][-_VOTES_A_TEXT:]] for key in keys]
        votes = self._core.store.query(self._tenant, lambda table: count_votes(self._core, table, records))
        clusters = grouping.with_complaints_apart(grouping.find_clusters(vectors, repeats, chars), vectors, votes)
        themes = [self._theme(key) for key in keys]
        if is_fresh:
            self._move(keys, vectors, grouping.regrouped(clusters, themes, repeats))
            self._read_since_regroup = 0
        else:
            self._move(keys, vectors, grouping.extended(clusters, themes, vectors, self._centers))
            themes, ages = [self._theme(key) for key in keys], np.array([age_of[key] for key in keys])
            self._move(keys, vectors, grouping.parted(themes, vectors, votes, ages, self._centers))
        nearest = self._centers.nearest(vectors)
        self._move(
            keys,
            vectors,
            [near if self._theme(key) == OTHER else self._theme(key) for key, near in zip(keys, nearest, strict=True)],
        )
        self._needs_search, self._read_since_search, self._searched_ns = False, 0, now_ns

    def _theme(self, key: str) -> str:
        return self._copies[key][0].theme or OTHER

    def _move(self, keys: Sequence[str], vectors: Vectors, themes: Sequence[str]) -> None:
        for key, vector, theme in zip(keys, vectors, themes, strict=True):
            if theme != (old := self._theme(key)):
                self._centers.remove(old, vector)
                self._centers.add(theme, vector)
        for key, theme, fit in zip(keys, themes, self._centers.fits(themes, vectors), strict=True):
            for comment in self._copies[key]:
                if comment.theme != theme or abs(comment.fit - fit) > 20:  # less is not worth writing a page
                    comment.theme, comment.fit = theme, fit
                    self._changed_pages.add(comment.page)

    def _vectors(self, reader: Reader, keys: Collection[str]) -> Vectors:
        notes = reader.notes(EMBEDDINGS, keys) if keys else {}
        lost = bytes(self._model.width)  # to a write that raced with a change of server; it must not stop deletions
        joined = b"".join(self._changed_vectors.get(key) or notes.get(key, lost) for key in keys)
        return np.frombuffer(joined, np.int8).reshape(-1, self._model.width)

    def _choose_namesakes(self) -> None:
        """A theme keeps its name for as long as that comment is in it."""
        own = self._comments
        kept = {theme: key for theme, key in self._state.namesakes.items() if key in own and own[key].theme == theme}
        if unnamed := self._centers.themes() - kept.keys():
            members = (comment for comment in own.values() if comment.theme in unnamed)
            # Of two that fit as well, the one that more people wrote.
            ranked = sorted(
                members, key=lambda one: (one.merit() + 30 * len(self._copies[one.key]).bit_length(), one.key)
            )
            kept |= {str(comment.theme): comment.id for comment in ranked}
        self._state.namesakes = kept

    def _save(self) -> None:
        self._choose_namesakes()
        emptied = {name for name in self._changed_pages if not self._pages[name]}
        notes = {name: msgspec.msgpack.encode([*self._pages[name].values()]) for name in self._changed_pages - emptied}
        for name in emptied:
            del self._pages[name]
            self._state.pages.pop(name, None)
        self._state.pages |= dict.fromkeys(notes, secrets.token_hex(4))
        state = notes[STATE] = msgspec.msgpack.encode(self._state)

        def work(tx: Transaction) -> None:
            self._lease.renew(tx)
            tx.put_notes(EMBEDDINGS, {key: vector for key, vector in self._changed_vectors.items() if vector})
            tx.drop_notes(EMBEDDINGS, [key for key, vector in self._changed_vectors.items() if not vector])
            tx.put_notes(THEMES, notes)
            tx.drop_notes(THEMES, emptied)
            if self._has_removed:  # stores scrub the old versions of notes only after one is dropped
                tx.put_notes(THEMES, {"scrub": b""})
                tx.drop_notes(THEMES, ["scrub"])

        self._core.store.write(self._tenant, work)
        self._changed_pages, self._changed_vectors, self._has_removed = set(), {}, False
        self._saved, self._saved_ns = state, self._core.now_ns()
