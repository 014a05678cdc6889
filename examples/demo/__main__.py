"""Starts a server, sends it a synthetic month over OTLP, shows the result, and serves the review page."""

import argparse
import os
import signal
import sys
import webbrowser
from contextlib import suppress
from pathlib import Path

from rich.console import Console

from examples.demo.month import send_month
from examples.demo.report import show_report
from examples.demo.server import THEMES_MODEL, has_themes_model, running_server


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.demo", description=__doc__)
    parser.add_argument(
        "--serve",
        action=argparse.BooleanOptionalAction,
        default=sys.stdin.isatty() and sys.stdout.isatty(),
        help="keep serving until Ctrl-C (the default in a terminal)",
    )
    parser.add_argument("--no-browser", action="store_true", help="do not open the page")
    parser.add_argument(
        "--data", type=Path, metavar="DIR", help="add the month to this data folder, for good, and not a temporary one"
    )
    parser.add_argument(
        "--themes",
        action=argparse.BooleanOptionalAction,
        help=f"group the comments, downloading {THEMES_MODEL} if need be (the default if it is already here)",
    )
    parser.add_argument("--grpc-port", type=int, default=4317)
    parser.add_argument("--http-port", type=int, default=4318)
    options = parser.parse_args()
    _keep_to_this_machine()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server is stopped too

    console = Console(highlight=False)
    themes = has_themes_model() if options.themes is None else options.themes
    running = running_server(options.grpc_port, options.http_port, options.data, themes=themes)
    with suppress(KeyboardInterrupt), running as (address, server):
        console.print(f"Sending a synthetic month to {address} over OTLP...")
        if not send_month(address):
            raise SystemExit("The server did not acknowledge all of the feedback.")
        show_report(console, address)
        if not options.serve:
            console.print("\nTo browse it on the review page, run the demo in a terminal or with --serve.")
            return
        console.print(f"\nReview page: [bold]{address}/[/]")
        console.print("The dashboard names what went wrong. Click a finding to read its answers, then open a Trace.")
        if not themes:
            console.print(
                "For the comments' themes, install the themes extra and add --themes, which downloads a model."
            )
        console.print("Ctrl-C stops the demo.")
        if not options.no_browser and sys.stdout.isatty() and _has_desktop():
            webbrowser.open(address)
        raise SystemExit(server.wait())


def _keep_to_this_machine() -> None:
    """Settings meant for real services must not send made-up data to them, or through a proxy."""
    for name in list(os.environ):
        if name.startswith("OTEL_"):
            del os.environ[name]
    os.environ["no_proxy"] = os.environ["NO_PROXY"] = "127.0.0.1"  # the model hub may still need the proxy


def _has_desktop() -> bool:
    """Without one, `webbrowser` would start a text browser in this terminal."""
    return sys.platform == "darwin" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


if __name__ == "__main__":
    main()
