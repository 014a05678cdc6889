"""The `otel-feedback` command."""

import importlib.util
import sys


def main() -> None:
    if importlib.util.find_spec("apsw") is None or importlib.util.find_spec("typer") is None:
        sys.exit("error: the otel-feedback command needs the server extra; install this package with [server]")
    from otel_feedback.cli.app import run

    run()


if __name__ == "__main__":
    main()
