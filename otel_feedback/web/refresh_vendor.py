"""Copies the page's libraries out of their npm packages: `python -m otel_feedback.web.refresh_vendor`. Needs npm."""

import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

VENDOR = Path(__file__).parent / "static" / "vendor"
PACKAGES = {
    "preact": (
        "preact@11.3.0",
        {"dist/preact.mjs": "preact.js", "hooks/dist/hooks.mjs": "hooks.js", "LICENSE": "LICENSE"},
    ),
    "htm": ("htm@3.1.1", {"dist/htm.mjs": "htm.js", "LICENSE": "LICENSE"}),
    "chart.js": ("chart.js@4.6.4", {"dist/chart.umd.min.js": "chart.js", "LICENSE.md": "LICENSE"}),
    "diff": ("diff@10.0.1", {"dist/diff.min.js": "diff.js", "LICENSE": "LICENSE"}),
    "inter": (
        "@fontsource-variable/inter@6.0.1",
        {"files/inter-latin-wght-normal.woff2": "inter.woff2", "LICENSE": "LICENSE"},
    ),
}


def refresh(folder: Path, package: str, files: dict[str, str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(["npm", "pack", "--silent", package], cwd=scratch, check=True)
        with tarfile.open(next(Path(scratch).glob("*.tgz"))) as archive:
            archive.extractall(scratch, filter="data")
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for source, name in files.items():
            content = Path(scratch, "package", source).read_bytes()
            (folder / name).write_bytes(_for_browsers(content) if name.endswith(".js") else content)


def _for_browsers(script: bytes) -> bytes:
    """A bare import would need an inline import map, which the page's policy forbids. Source maps are not shipped."""
    return re.sub(rb"//# sourceMappingURL=.*", b"", script.replace(b'from"preact"', b'from"./preact.js"'))


if __name__ == "__main__":
    for name, (package, files) in PACKAGES.items():
        refresh(VENDOR / name, package, files)
