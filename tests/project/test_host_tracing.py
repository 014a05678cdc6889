"""Adding the recorder leaves an application's own tracing as it was."""

import subprocess

import pytest

from tests.support.otlp_receiver import HttpReceiver
from tests.support.tools import ROOT, python_project

WITH_PHOENIX = """
import sys
from phoenix.otel import register
from otel_feedback import FeedbackRecorder

provider = register(endpoint=f"{sys.argv[1]}/v1/traces", verbose=False)
feedback = FeedbackRecorder(provider, endpoint=sys.argv[1])
tracer = provider.get_tracer("chat")
with tracer.start_as_current_span("request", attributes={"user.id": "user-7"}), tracer.start_as_current_span("answer"):
    print(feedback.current_context()["userId"])
"""


@pytest.mark.slow
def test_phoenixs_provider_keeps_its_exporter():
    python = python_project("phoenix-otel", "arize-phoenix-otel", f"--editable={ROOT}")
    with HttpReceiver() as phoenix:
        printed = subprocess.check_output([python, "-c", WITH_PHOENIX, phoenix.endpoint], text=True, timeout=120)
    assert printed == "user-7\n"
    assert [request.path for request in phoenix.requests] == ["/v1/traces"] * 2
