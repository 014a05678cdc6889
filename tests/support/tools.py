"""Programs that some tests need. A missing one skips the test, except in CI, where it fails."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require(*names):
    """The path of the first of these programs that is on PATH."""
    return next(filter(None, map(shutil.which, names)), None) or missing(f"{names[0]} is not installed")


def node_project(folder):
    """Install a folder's package.json if it is newer than what is installed, and return Node's path."""
    node, stamp = require("node"), folder / "node_modules" / ".installed"
    if not stamp.exists() or stamp.stat().st_mtime < (folder / "package.json").stat().st_mtime:
        flags = ["--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts", "--loglevel=error"]
        subprocess.run([require("npm"), "install", *flags], cwd=folder, check=True)
        stamp.touch()
    return node
