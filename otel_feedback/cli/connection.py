"""What the commands that talk to a server share: its options, and printing its answers.

@connected
def status(client: "FeedbackClient", as_json: Json = False) -> None:
    answer = client.request("GET", "/capabilities")
"""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from otel_feedback.cli.output import print_json, print_table, printable
from otel_feedback.client import DEFAULT_URL

if TYPE_CHECKING:
    from otel_feedback.client.clients import FeedbackClient

__all__ = [
    "DEFAULT_URL",
    "CaFile",
    "Json",
    "Key",
    "Url",
    "connect",
    "connected",
    "print_json",
    "print_table",
    "printable",
]

_PANEL = "Server"
Url = Annotated[
    str,
    Option("--url", help="The server's HTTP port.", envvar="OTEL_FEEDBACK_URL", metavar="URL", rich_help_panel=_PANEL),
]
Key = Annotated[
    str | None,
    Option(
        "--key", help="A key, if the server has any.", envvar="OTEL_FEEDBACK_KEY", metavar="KEY", rich_help_panel=_PANEL
    ),
]
CaFile = Annotated[
    Path | None,
    Option(
        "--ca-file",
        help="Trust the certificates in this PEM file.",
        envvar="OTEL_FEEDBACK_CA_FILE",
        metavar="FILE",
        rich_help_panel=_PANEL,
    ),
]
Json = Annotated[bool, Option("--json", help="Print JSON, one value a line.")]


def connect(url: Url = DEFAULT_URL, key: Key = None, ca_file: CaFile = None) -> "FeedbackClient":
    from otel_feedback.client.clients import FeedbackClient

    return FeedbackClient(url, key, ca_file=ca_file)


def options_for(name: str, build: Callable[..., Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command the options of `build` in place of its parameter `name`, which gets what they build."""
    shared = inspect.signature(build).parameters

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(**options: Any) -> None:
            built = build(**{option: options.pop(option) for option in shared})
            command(**options, **{name: built})

        own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != name]
        parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (*own, *shared.values())]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


connected = options_for("client", connect)
