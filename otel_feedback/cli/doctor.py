"""`otel-feedback doctor`."""

from typing import Annotated

from typer import Exit, Option


def doctor(
    url: Annotated[str, Option(help="The server's HTTP port.", envvar="OTEL_FEEDBACK_URL")] = "http://127.0.0.1:4318",
    api_key: Annotated[
        str | None, Option(help="A key with the write, read and delete scopes.", envvar="OTEL_FEEDBACK_API_KEY")
    ] = None,
    via: Annotated[
        str | None, Option(help="Send through this Collector, as the application does.", metavar="ENDPOINT")
    ] = None,
    protocol: Annotated[str | None, Option(help="Of --via: grpc or http/protobuf.")] = None,
    timeout: Annotated[float, Option(help="Seconds to wait for each step.", min=0.1, max=3600)] = 15,
) -> None:
    """Send a span, a vote and a retraction, say which step fails and why, and clean up."""
    from otel_feedback.cli.checkup import check_up

    if not check_up(url, api_key, via, protocol, timeout):
        raise Exit(1)
