"""`otel-feedback migrate`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Option

from otel_feedback.cli.output import progress
from otel_feedback.cli.serve import DEFAULT_DATA
from otel_feedback.errors import ConfigError, Unavailable


def migrate(
    store: Annotated[str, Option(help="A new ClickHouse database.", metavar="URL", envvar="OTEL_FEEDBACK_STORE")],
    data: Annotated[Path, Option(help="The embedded store's folder.", metavar="DIR")] = DEFAULT_DATA,
) -> None:
    """Copy the embedded store into ClickHouse. Stop its server first; run it again to resume."""
    from otel_feedback.store.embedded import EmbeddedStore, schema
    from otel_feedback.store.opening import clickhouse_address

    address = clickhouse_address(store)
    if not (data / schema.DATABASE_FILE).is_file():
        raise ConfigError(f"there is no embedded store in {data}")
    from otel_feedback.store import migration

    try:
        with closing(EmbeddedStore(data)) as source, progress("Copying") as report:
            counts = migration.migrate(source, address, report)
    except Unavailable as error:
        raise Unavailable(f"{error}; run the same command again to go on") from None
    print(
        f"Copied {counts['entries']:,} records and deletions, {counts['chunks']:,} batches of spans "
        f"and {counts['notes']:,} notes to {address}."
    )
    print(f"Serve it with --store. Deletions no longer reach {data}, so remove that once you are content.")
