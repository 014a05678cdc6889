"""Printing for people and for pipes. Users' text never reaches the terminal as an escape or as markup."""

import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, repeat
from typing import Any

# Controls, line separators, the marks that reorder text, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NARROWEST_LAST_COLUMN = 24


def printable(value: object) -> str:
    """One line that a terminal only shows. None is empty."""
    return "" if value is None else _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(value))


def print_json(value: Any) -> None:
    import msgspec

    text = msgspec.json.encode(value).decode()
    sys.stdout.buffer.write(_UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text).encode() + b"\n")


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], links: Iterable[str | None] = ()) -> None:
    """Aligned columns, and a link for each row. On a terminal the last column is cut to fit; ids stay whole."""
    from rich.cells import cell_len, set_cell_size

    lines = [[printable(cell) for cell in row] for row in (headers, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)][:-1]
    room = max(shutil.get_terminal_size().columns - sum(widths) - 2 * len(widths), _NARROWEST_LAST_COLUMN)
    on_terminal = sys.stdout.isatty()
    for (*cells, last), link in zip(lines, chain([None], links, repeat(None)), strict=False):
        if on_terminal and cell_len(last) > room:
            last = set_cell_size(last, room - 1) + "…"
        print_row("  ".join([*map(set_cell_size, cells, widths), last]).rstrip(), link)


def print_row(text: str, link: str | None = None) -> None:
    """A link is too long for a column. It goes below its row on a terminal, and at the row's end in a pipe."""
    gap = "\n  " if sys.stdout.isatty() else "  "
    print(text + gap + printable(link) if link else text)


def explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and not error.filename2:
        return f"{error.filename}: {error.strerror}"
    field = getattr(error, "field", None)
    return f"{field}: {error}" if field and field != "root" else str(error)


def note(text: str) -> None:
    """A line for the person, apart from the command's output."""
    sys.stdout.flush()
    print(printable(text), file=sys.stderr)


@contextmanager
def progress(action: str, *, shown: bool = True) -> Iterator[Callable[[int, int | None], None]]:
    """Gives a function to call with the records done and their total, if known. Draws only on a terminal."""
    if not (shown and sys.stderr.isatty()):
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = action, BarColumn(), "{task.completed:,}", TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as display:
        task = display.add_task(action, total=None)
        yield lambda done, total: display.update(task, completed=done, total=total)
