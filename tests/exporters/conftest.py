import threading
import time
from contextlib import closing

import pytest

from otel_feedback.exporters.config import read_exporters
from otel_feedback.exporters.engine.delivery import Delivery
from otel_feedback.exporters.engine.status import parked, statuses
from otel_feedback.model.requests import DeleteRequest
from otel_feedback.service.privacy import deletes
from otel_feedback.service.write import ingest
from tests.exporters.standins import Backend, Hook, Langfuse, Mastra, PostHog
from tests.support import wire
from tests.support.waiting import eventually

TENANT = "default"
WEBHOOK_SECRET = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8="  # the bytes 0 to 31
REPLACE = {"feedback.action": "replace"}
COMMENT = "gen_ai.evaluation.explanation"


class Rig:
    """The service and its deliveries in this process, run step by step on a clock that can jump."""

    def __init__(self, core):
        self.core, self.deliveries, self._ahead_ns = core, [], 0
        core.now_ns = lambda: time.time_ns() + self._ahead_ns

    def start(self, name, settings):
        [config] = read_exporters({name: settings}, [TENANT]).values()
        self.core.exporters = {**self.core.exporters, name: TENANT}
        self.wait_for_feed()
        self.deliveries.append(Delivery(self.core, name, config, threading.Event()))
        return self.deliveries[-1]

    def close(self):
        for delivery in self.deliveries:
            delivery._exporter.sender.close()

    def run(self, *only, after_s=0):
        self._ahead_ns += int(after_s * 1e9)
        self.wait_for_feed()
        for delivery in only or self.deliveries:
            delivery.run()

    def wait_for_feed(self):
        """A shared store's feed shows a change only after a moment."""

        def shows_all():
            with self.core.store.read(TENANT) as reader:
                return reader.backlog(reader.head()) == 0

        eventually(shows_all)

    def send(self, *records, resource=None):
        assert not ingest.receive_logs(self.core, TENANT, wire.logs(*records, resource=resource)).count

    def send_spans(self, *spans, resource=None):
        assert not ingest.receive_spans(self.core, TENANT, wire.traces(*spans, resource=resource)).count

    def delete(self, *ids):
        deletes.delete_feedback(self.core, TENANT, DeleteRequest(feedback_ids=list(ids)))

    def status(self):
        [status] = statuses(self.core, TENANT)
        return status

    def parked(self):
        return {record.feedback_id: record.reason for record in parked(self.core, TENANT, self.status().name).parked}

    def notes(self):
        """Every note about a record or a trace."""
        spaces = [f"{kind}:{name}" for name in self.core.exporters for kind in ("receipts", "holds", "spans")]
        with self.core.store.read(TENANT) as reader:
            return [note for space in spaces for note in reader.scan_notes(space, "", 10_000).values()]


@pytest.fixture
def rig(core):
    with closing(Rig(core)) as rig:
        yield rig


@pytest.fixture
def backend():
    with Backend() as standin:
        yield standin


@pytest.fixture
def posthog():
    with PostHog() as standin:
        yield standin


@pytest.fixture
def mastra():
    with Mastra() as standin:
        yield standin


@pytest.fixture
def hook():
    with Hook() as standin:
        yield standin


@pytest.fixture
def langfuse():
    with Langfuse() as standin:
        yield standin


@pytest.fixture
def standins(backend, posthog, mastra, hook, langfuse):
    """By the type of exporter: its stand-in, and its settings."""
    found = {"otlp_http": backend, "posthog": posthog, "mastra_platform": mastra, "slack": hook, "langfuse": langfuse}
    return {kind: (standin, standin.config()) for kind, standin in found.items()} | {
        "webhook": (hook, hook.config(secret=WEBHOOK_SECRET))
    }
