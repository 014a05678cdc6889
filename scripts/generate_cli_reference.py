"""Rewrite the reference at the end of docs/cli.md from the commands themselves."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from typer.main import get_command

from otel_feedback.cli.app import app

PAGE = Path(__file__).parents[1] / "docs" / "cli.md"
MARK = "<!-- The rest is written by scripts/generate_cli_reference.py. -->\n"


def updated(page: str) -> str:
    shared: dict[str, dict[str, str]] = {}
    sections = [_section(name, command, shared) for name, command in _commands(get_command(app), "")]
    sections += [f"### {panel} options\n\n{_table(list(rows.values()))}" for panel, rows in shared.items()]
    return page[: page.index(MARK)] + MARK + "".join(f"\n{section.rstrip()}\n" for section in sections)


def _commands(group: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


def _section(name: str, command: Any, shared: dict[str, dict[str, str]]) -> str:
    """Options in a help panel go to `shared`, to be listed once."""
    rows, links = [], {}
    for parameter in command.params:
        if panel := parameter.rich_help_panel:
            shared.setdefault(panel, {})[parameter.name] = _row(parameter)
            links[panel] = f"[{panel.lower()} options](#{panel.lower()}-options)"
        else:
            rows.append(_row(parameter))
    also = f" Takes the {' and the '.join(links.values())}." if links else ""
    return f"### {name}\n\n{' '.join(command.help.split())}{also}\n\n{_table(rows)}"


def _row(parameter: Any) -> str:
    value = parameter.metavar or parameter.name.upper()
    if parameter.param_type_name == "argument":
        usage = value
    else:
        usage = ", ".join(parameter.opts + parameter.secondary_opts) + ("" if parameter.is_flag else f" {value}")
    notes = [parameter.help or ""]
    if parameter.default is not None and parameter.default is not False:
        notes.append(f"Default: `{parameter.default}`.")
    if parameter.envvar:
        notes.append(f"Or set `{parameter.envvar}`.")
    return f"| `{usage}` | {' '.join(notes).strip()} |\n"


def _table(rows: list[str]) -> str:
    return "| Option | Meaning |\n|---|---|\n" + "".join(rows) if rows else ""


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text()))
