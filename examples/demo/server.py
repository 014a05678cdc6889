"""A server for the demo, on loopback, with a data folder that goes when it does unless one is named."""

import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from otel_feedback.service.themes.config import ThemesConfig

THEMES_MODEL = ThemesConfig().model


@contextmanager
def running_server(
    grpc_port: int, http_port: int, data: Path | None, *, themes: bool
) -> Iterator[tuple[str, "subprocess.Popen[str]"]]:
    """Gives its address and its process. In place of a port that is taken, it uses any free one."""
    with tempfile.TemporaryDirectory(prefix="otel-feedback-demo-") as folder:
        ports = ["--grpc-port", str(_if_free(grpc_port)), "--http-port", str(_if_free(http_port))]
        command = [sys.executable, "-m", "otel_feedback", "serve", "--data", str(data or folder), *ports]
        if themes:
            (config := Path(folder, "config.yaml")).write_text("themes: {}\n")
            command += ["--config", str(config)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield _address(process), process
            finally:
                process.terminate()
                process.wait()  # after Ctrl-C, leaving the block would not wait


def has_themes_model() -> bool:
    """Whether themes would work with no download."""
    if not all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub"))):
        return False
    from huggingface_hub import try_to_load_from_cache

    return isinstance(try_to_load_from_cache(THEMES_MODEL, "onnx/model_quantized.onnx"), str)


def _address(process: "subprocess.Popen[str]") -> str:
    address = ""
    for line in process.stdout or ():
        if line.startswith("Review page"):
            address = line.split()[-1].rstrip("/")
        if "is ready" in line:
            return address
    raise SystemExit("The demo's server did not start.")


def _if_free(port: int) -> int:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return 0
    return port
