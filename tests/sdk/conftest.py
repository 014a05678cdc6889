"""These tests need only the base install, so that they can run on each supported OpenTelemetry SDK."""

import os

import pytest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider

from otel_feedback import FeedbackRecorder
from tests.support.otlp_receiver import GrpcReceiver, HttpReceiver


@pytest.fixture(autouse=True)
def no_otel_variables(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def http():
    with HttpReceiver() as receiver:
        yield receiver


@pytest.fixture(params=[HttpReceiver, GrpcReceiver], ids=["http", "grpc"])
def receiver(request):
    with request.param() as receiver:
        yield receiver


@pytest.fixture
def provider():
    return TracerProvider(resource=Resource({"service.name": "chat"}), shutdown_on_exit=False)


@pytest.fixture
def tracer(provider):
    return provider.get_tracer("test")


@pytest.fixture
def recorder_for(provider):
    made = []

    def make(receiver, provider=provider, **options):
        options = {"endpoint": receiver.endpoint, "protocol": receiver.protocol} | options
        made.append(FeedbackRecorder(provider, **options))
        return made[-1]

    yield make
    for recorder in made:
        recorder.shutdown(0)


@pytest.fixture
def feedback(recorder_for, http):
    return recorder_for(http)
