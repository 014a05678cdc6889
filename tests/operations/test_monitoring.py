from prometheus_client.parser import text_string_to_metric_families

from otel_feedback.server.metrics import METRICS
from otel_feedback.service.activity import Activity
from tests.support import wire
from tests.support.otlp_receiver import HttpReceiver
from tests.support.server import ALL_SCOPES
from tests.support.tools import ROOT
from tests.support.waiting import eventually


def scrape(api):
    """Values by name and labels."""
    reply = api.http.get(f"{api.url}/metrics")
    assert reply.status_code == 200, reply.text
    samples = (sample for family in text_string_to_metric_families(reply.text) for sample in family.samples)
    return {(s.name.removeprefix("otel_feedback_"), *map(s.labels.get, sorted(s.labels))): s.value for s in samples}


def test_metrics_count_what_happened_and_logs_hold_no_user_content(start_server, new_store_url):
    down = HttpReceiver()
    down.stop()
    server = start_server(store_url=new_store_url(), config={"exporters": {"otlp_http": {"endpoint": down.endpoint}}})
    api = server.api()
    api.send("traces", wire.traces(*wire.agent_run(attributes={"input": "private"})))
    api.create(traceId=wire.TRACE, comment="private")
    api.create(messageId="private")
    api.post_otlp("logs", wire.logs(*(wire.rating("private", 1, {"feedback.action": f"private{n}"}) for n in range(3))))
    api.post_otlp("traces", b"private", content_encoding="gzip")
    api.http.post("/feedback", json={"feedback": {"private": 1, "feedbackType": "private", "timestamp": "private"}})
    api.http.get("/feedback/private?private=private")
    eventually(lambda: scrape(api).get(("export_failing", "otlp_http", "default")))
    found = scrape(api)
    assert found["accepted_total", "spans", "default"] == found["accepted_total", "feedback", "default"] == 2
    assert sorted(value for key, value in found.items() if key[0] == "refused_total") == [1, 1, 3]
    assert found["pending_links", "default"] == 1
    assert min(found["export_lag_seconds", "otlp_http", "default"], found["store_bytes",]) > 0
    assert "private" not in str(found) + server.log


def test_only_the_metrics_key_sees_other_tenants_and_the_whole_server_and_it_opens_nothing_else(start_server):
    keys = [{"name": name, "key": name, "scopes": ALL_SCOPES, "tenant": name} for name in ("one", "two")]
    server = start_server(config={"auth": {"keys": keys, "metrics_key": "scraper"}})
    server.api("two").create()
    assert {key[-1] for key in scrape(server.api("one"))} == {"one"}
    assert server.api("scraper").http.get("/feedback").status_code == 401
    found = scrape(server.api("scraper"))
    assert (found["accepted_total", "feedback", "two"], found["denied_total",]) == (1, 1)
    assert found["store_bytes",] > 0


def test_reasons_are_bounded_whatever_they_hold():
    activity = Activity()
    for number in range(1000):
        activity.refuse("t", "feedback", f"reason {number}")
    refused = activity.totals("t")[1]
    assert (len(refused), refused.total()) == (101, 1000)


def test_the_manual_lists_every_metric():
    manual = (ROOT / "docs" / "operations.md").read_text()
    assert [name for name in METRICS if f"`{name}`" not in manual] == []
