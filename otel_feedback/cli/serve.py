"""`otel-feedback serve`."""

from pathlib import Path
from typing import Annotated

from typer import Option

DEFAULT_DATA = Path("otel-feedback-data")


def serve(
    data: Annotated[Path, Option(help="The embedded store's folder.", metavar="DIR")] = DEFAULT_DATA,
    host: Annotated[str, Option(help="The address to listen on. Any but loopback needs keys.")] = "127.0.0.1",
    grpc_port: Annotated[int, Option(help="0 picks a free port.", min=0, max=65535)] = 4317,
    http_port: Annotated[int, Option(help="0 picks a free port.", min=0, max=65535)] = 4318,
    config: Annotated[Path | None, Option(help="A YAML configuration file.", metavar="FILE")] = None,
    store: Annotated[
        str | None,
        Option(help="A ClickHouse URL, in place of --data.", metavar="URL", envvar="OTEL_FEEDBACK_STORE"),
    ] = None,
    check: Annotated[bool, Option("--check", help="Read the configuration, say what it means, and stop.")] = False,
) -> None:
    """Receive, store and serve feedback."""
    from otel_feedback.server import run
    from otel_feedback.server.config import Config, load_config
    from otel_feedback.server.summary import print_summary

    settings, loaded = (
        run.Settings(data, store, host, grpc_port, http_port, config),
        load_config(config) if config else Config(),
    )
    if check:
        run.check(settings, loaded)
        print_summary(loaded, in_full=True)
    else:
        run.serve(settings, loaded)
