"""Generate otel_feedback/v1/ from proto/. With a folder as its argument, it writes there instead."""

import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

ROOT = Path(__file__).parents[1]
# Generated code refuses any protobuf or grpcio older than its generator's, and applications pin both.
# So the generator is as old as pyproject.toml's lower bounds, in an environment of its own.
GENERATOR = ["--from", "grpcio-tools==1.66.2", "--with", "mypy-protobuf==3.6.0"]


def generate(folder: Path) -> None:
    outputs = [f"--{plugin}_out={folder}" for plugin in ("python", "grpc_python")]
    outputs += [f"--{plugin}_out=quiet:{folder}" for plugin in ("mypy", "mypy_grpc")]
    protoc = ["python", "-m", "grpc_tools.protoc", "-Iproto", *outputs, "otel_feedback/v1/feedback.proto"]
    subprocess.run([find_uv_bin(), "tool", "run", "--quiet", *GENERATOR, *protoc], cwd=ROOT, check=True)


if __name__ == "__main__":
    generate(Path(sys.argv[1]).resolve() if sys.argv[1:] else ROOT)
