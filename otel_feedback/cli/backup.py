"""`otel-feedback backup` and `restore`. They work on the folder, since a backup holds every tenant's data."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from otel_feedback.cli.serve import DEFAULT_DATA


def backup(
    file: Annotated[Path, Argument(help="The file to write, outside the data folder.")],
    data: Annotated[Path, Option(help="The embedded store's folder.", metavar="DIR")] = DEFAULT_DATA,
) -> None:
    """Copy the embedded store to one file. The server may be running."""
    from otel_feedback.store.embedded.backup import back_up

    back_up(data, file)
    print(f"Backed up {data} to {file} ({file.stat().st_size:,} bytes)")


def restore(
    file: Annotated[Path, Argument(help="A file that `backup` wrote.")],
    data: Annotated[Path, Option(help="A new or empty folder.", metavar="DIR")] = DEFAULT_DATA,
) -> None:
    """Check a backup, and make a data folder of it."""
    from otel_feedback.store.embedded.backup import restore

    restore(file, data)
    print(f"Restored {file} to {data}. Repeat any deletion or erasure made since the backup.")
