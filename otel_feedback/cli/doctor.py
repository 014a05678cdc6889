"""`otel-feedback doctor`."""

from typing import Annotated

from typer import Exit, Option

from otel_feedback.cli.connection import DEFAULT_URL, CaFile, Key, Url


def doctor(
    url: Url = DEFAULT_URL,
    key: Key = None,
    ca_file: CaFile = None,
    via: Annotated[
        str | None, Option(help="Send through this Collector, as the application does.", metavar="ENDPOINT")
    ] = None,
    protocol: Annotated[str | None, Option(help="Of --via: grpc or http/protobuf.")] = None,
    timeout: Annotated[float, Option(help="Seconds to wait for each step.", min=0.1, max=3600)] = 15,
) -> None:
    """Send a span, a vote and a retraction, say which step fails and why, and clean up."""
    from otel_feedback.cli.checkup import check_up

    if not check_up(url, key, ca_file, via, protocol, timeout):
        raise Exit(1)
