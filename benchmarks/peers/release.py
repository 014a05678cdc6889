"""The released version, from this repository's history. It runs on the libraries that are installed."""

import subprocess
import tempfile
from pathlib import Path

COMMIT = "1863182"


def unpack(repository: Path, folder: Path) -> Path:
    """Returns the folder to run it from."""
    tree = folder / f"release-{COMMIT}"
    if not tree.exists():
        archive = subprocess.check_output(["git", "archive", COMMIT, "otel_feedback"], cwd=repository)
        partial = tempfile.mkdtemp(dir=folder)
        subprocess.run(["tar", "-x"], input=archive, cwd=partial, check=True)
        Path(partial).rename(tree)
    return tree
