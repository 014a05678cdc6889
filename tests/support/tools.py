"""Programs that some tests need. A missing one skips the test, except in CI, where it fails."""

import fcntl
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require(*names):
    """The path of the first of these programs that is on PATH."""
    return next(filter(None, map(shutil.which, names)), None) or missing(f"{names[0]} is not installed")


@contextmanager
def installing(name):
    """Tests run in several processes, of which one at a time may install or build this."""
    (ROOT / "build").mkdir(exist_ok=True)
    with (ROOT / "build" / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def python_project(name, *requirements, options=()):
    """The Python of an environment of its own with these installed, which is kept in build/."""
    folder, wanted = ROOT / "build" / "environments" / name, "\n".join([*requirements, *options])
    python, stamp, uv = folder / "bin" / "python", folder / "installed", [sys.executable, "-m", "uv", "--quiet"]
    with installing(name):
        if not stamp.exists() or stamp.read_text() != wanted:
            subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, folder], check=True)
            subprocess.run([*uv, "pip", "install", "--python", python, *options, *requirements], check=True)
            stamp.write_text(wanted)
    return python


def node_project(folder):
    """Install a folder's package.json if it is newer than what is installed, and return Node's path."""
    node, stamp = require("node"), folder / "node_modules" / ".installed"
    with installing(folder.name):
        if not stamp.exists() or stamp.stat().st_mtime < (folder / "package.json").stat().st_mtime:
            flags = ["--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts", "--loglevel=error"]
            subprocess.run([require("npm"), "install", *flags], cwd=folder, check=True)
            stamp.touch()
    return node
