"""Records tests/data/frameworks again: `python scripts/record_traces/record.py VENVS [RUN ...]`.

Each framework is installed in its own environment below VENVS, and answers one question. The model and the
OTLP endpoint are both `loopback.py`.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from loopback import serving

HERE = Path(__file__).parent
DATA = HERE.parent.parent / "tests" / "data" / "frameworks"
PACKAGES = {
    "adk": ["google-adk>=2"],
    "strands": ["strands-agents[openai]>=1.70"],
    "mlflow": ["mlflow-tracing", "openai"],
    "llamaindex": ["llama-index-core", "llama-index-llms-openai", "openinference-instrumentation-llama-index"],
    "haystack": ["haystack-ai", "opentelemetry-haystack", "openinference-instrumentation-haystack"],
    "litellm": ["litellm", "opentelemetry-sdk<1.40"],
    "anthropic": ["anthropic", "openinference-instrumentation-anthropic", "opentelemetry-instrumentation-anthropic"],
    "openlit": ["openlit>=1.45"],
    "agno": ["agno", "openai", "openinference-instrumentation-agno"],
    "smolagents": ["smolagents[openai]", "openinference-instrumentation-smolagents"],
    "pydantic": ["pydantic-ai-slim[openai]"],
}
CAPTURE, OPT_IN = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "OTEL_SEMCONV_STABILITY_OPT_IN"
LATEST = {OPT_IN: "gen_ai_latest_experimental"}
ADK_SCHEMA_1 = {"ADK_TELEMETRY_SCHEMA_VERSION_OPT_IN": "1"}
RUNS = {
    "adk-default": {},
    "adk-event-only": {CAPTURE: "EVENT_ONLY"},
    "adk-span-only": {CAPTURE: "SPAN_ONLY"},
    "adk-span-and-event": {CAPTURE: "SPAN_AND_EVENT"},
    "adk-sub-agents": {
        CAPTURE: "SPAN_ONLY",
        "ADK_EXPERIMENTAL_TELEMETRY_FEATURES": "reasoning",
        "VARIANT": "sub-agents",
    },
    "adk-schema-1": ADK_SCHEMA_1,
    "adk-schema-1-logs": ADK_SCHEMA_1 | {"ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS": "false", CAPTURE: "true"},
    "adk-schema-1-no-content": ADK_SCHEMA_1 | {"ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS": "false"},
    "strands-events": {},
    "strands-latest": LATEST,
    "mlflow-default": {},
    "mlflow-semconv": {"MLFLOW_ENABLE_OTEL_GENAI_SEMCONV": "true"},
    "llamaindex-function-agent": {},
    "llamaindex-react-agent": {"VARIANT": "react"},
    "haystack-default": {"HAYSTACK_CONTENT_TRACING_ENABLED": "true"},
    "haystack-no-content": {},
    "haystack-openinference": {"VARIANT": "openinference"},
    "litellm-default": {},
    "litellm-own-span": {"USE_OTEL_LITELLM_REQUEST_SPAN": "true"},
    "litellm-v2": {"LITELLM_OTEL_V2": "true", CAPTURE: "span_only"},
    "anthropic-openinference": {"VARIANT": "openinference"},
    "anthropic-openllmetry": {},
    "openlit-anthropic": {},
    "agno-streamed": {},
    "smolagents-tool-calling": {},
    "pydantic-ai-fallback": {},
}
"""The settings of each run, whose name starts with its framework's."""
NO_CALLS_HOME = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "true",
    "HAYSTACK_TELEMETRY_ENABLED": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "AGNO_TELEMETRY": "false",
    "TRACELOOP_TELEMETRY": "false",
    "DO_NOT_TRACK": "true",
    "HF_HUB_OFFLINE": "1",
}


def environment(venvs: Path, framework: str) -> Path:
    python = venvs / framework / "bin" / "python"
    if not python.exists():
        subprocess.run(["uv", "venv", "--python", sys.executable, venvs / framework], check=True)
        packages = ["opentelemetry-sdk", "opentelemetry-exporter-otlp-proto-http", *PACKAGES[framework]]
        subprocess.run(["uv", "pip", "install", "--python", python, *packages], check=True)
    return python


def without_folders(data: bytes) -> bytes:
    """Stack traces name the recording machine's folders. The mask is as long, so the message stays valid."""
    return re.sub(rb'(?<=File ")/[^"\n]*(?=/[^/"]+")', lambda folder: b"." * len(folder[0]), data)


def record(venvs: Path, run: str) -> None:
    framework = run.partition("-")[0]
    python = environment(venvs, framework)
    with serving() as (url, received), tempfile.TemporaryDirectory() as home:
        settings = {
            "PATH": os.environ["PATH"],
            "HOME": home,
            "MODEL_URL": url,
            "MLFLOW_TRACKING_URI": url,
            "OPENAI_BASE_URL": f"{url}/v1",
            "OPENAI_API_KEY": "unused",
            "GOOGLE_API_KEY": "unused",
            "OTEL_SERVICE_NAME": framework,
            "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{url}/v1/traces",
            "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT": f"{url}/v1/logs",
            # Nothing else is to be reached: any other request ends at the same server, which refuses it.
            "HTTP_PROXY": url,
            "HTTPS_PROXY": url,
            "NO_PROXY": "127.0.0.1",
        }
        app = HERE / "apps" / f"with_{framework}.py"
        subprocess.run([python, app], env=settings | NO_CALLS_HOME | RUNS[run], cwd=home, check=True, timeout=300)
    for signal, requests in received.items():
        (DATA / f"{run}.{signal}.pb").write_bytes(without_folders(b"".join(requests)))


if __name__ == "__main__":
    for name in sys.argv[2:] or RUNS:
        record(Path(sys.argv[1]).resolve(), name)
