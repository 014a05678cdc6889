"""`otel-feedback backup` and `restore`. They work on the folder, since a backup holds every tenant's data."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from otel_feedback.cli.serve import DEFAULT_DATA
from otel_feedback.errors import ConfigError


def backup(
    file: Annotated[Path, Argument(help="The file to write, outside the data folder.")],
    data: Annotated[Path, Option(help="The embedded store's folder.", metavar="DIR")] = DEFAULT_DATA,
) -> None:
    """Copy the embedded store to one file. The server may be running."""
    from otel_feedback.store.embedded.backup import back_up

    back_up(data, file)
    print(f"Backed up {data} to {file} ({file.stat().st_size:,} bytes)")


def restore(
    file: Annotated[Path | None, Argument(help="A file that `backup` wrote.")] = None,
    data: Annotated[Path, Option(help="A new or empty folder.", metavar="DIR")] = DEFAULT_DATA,
    store: Annotated[
        str | None,
        Option(help="In place of a file: a database that ClickHouse has just restored.", metavar="URL"),
    ] = None,
) -> None:
    """Check a backup and make a data folder of it, or ready a restored ClickHouse database."""
    if file and not store:
        from otel_feedback.store.embedded.backup import restore

        restore(file, data)
        print(f"Restored {file} to {data}.")
    elif store and not file:
        from otel_feedback.store.opening import clickhouse_address

        address = clickhouse_address(store)
        from otel_feedback.store.clickhouse.store import ClickHouseStore

        with closing(ClickHouseStore(address)) as restored:
            restored.mark_restored()
        print(f"Marked {address} as restored.")
    else:
        raise ConfigError("give either a backup file or --store")
    print(
        "Exporters are held until `otel-feedback exporters --resume`: "
        "repeat the deletions and erasures made since the backup first."
    )
