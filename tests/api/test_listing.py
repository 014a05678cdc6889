"""Pages, the encodings of filters, discovery and traces."""

from otel_feedback.model.requests import PageRequest
from otel_feedback.service.query import listing
from otel_feedback.service.write import ingest
from otel_feedback.store import sql
from tests.api.calls import NOON, fill, ids, refused_field
from tests.support import wire

NOON_MS = 1772366400000


def test_filters_work_in_each_encoding(api):
    fill(
        api,
        {"feedbackId": "a", "tags": ["x", "y"], "value": 3, "metadata": {"plan": "pro", "a.b": 3}, "comment": "a b+c"},
        {"feedbackId": "b", "tags": ["x", "[beta]"], "feedbackType": "thumbs", "value": "3", "environment": ""},
        {"feedbackId": "c", "feedbackType": "x,y", "timestamp": "2026-03-01T12:00:00.001Z", "source": "qa"},
        {"feedbackId": "d", "timestamp": "2025-01-01T00:00:00Z", "traceId": "ab" * 16, "environment": "null"},
    )
    queries = {
        'feedbackType=["thumbs","x,y"]': "bc",
        "feedbackType=thumbs&feedbackType=x,y": "bc",
        "feedbackType[]=thumbs": "b",
        "feedbackType=rating,thumbs": "",
        "tags=x": "ab",
        "tags=x&tags=y": "a",
        'tags=["x","y"]': "a",
        "tags=[]": "abcd",
        "tags=[beta]": "b",
        f'timestamp={{"start":"{NOON}"}}': "abc",
        f'timestamp={{"start":{NOON_MS},"startExclusive":true}}': "c",
        f'timestamp={{"end":{NOON_MS}.5}}': "abd",
        f"timestamp[start]={NOON_MS}&timestamp[end]={NOON}": "ab",
        f"timestamp[end]={NOON}&timestamp[endExclusive]=true": "d",
        "timestamp[start]=2026-03-01T17:45:00.001%2B05:45": "c",
        "timestamp[start]=2026": "abc",
        "timestamp[start]=2026-03": "abc",
        "timestamp[start]=20260301": "abc",
        "timestamp[start]=2026-03-02&timestamp[end]=2026-02-01": "",
        "environment=": "b",
        "environment=null": "d",
        "environment=NULL": "",
        "unset=environment": "ac",
        "unset=feedbackSource": "abd",
        "source=qa": "c",
        "source=qa&feedbackSource=user": "",
        f"traceId=0x{'AB' * 16}": "d",
        "value=3": "a",
        "label=3": "b",
        "value[min]=4": "cd",
        'value={"max":4}': "a",
        "comment=A+B%2B": "a",
        "comment=%25": "",
        "metadata[plan]=pro": "a",
        "metadata.a.b=3": "a",
        'metadata={"plan":"pro","a.b":3}': "a",
        "metadataKey=plan": "a",
        "linkStatus=pending": "d",
    }
    assert {q: "".join(ids(api.http.get(f"/feedback?{q}").json()["feedback"])) for q in queries} == queries


def test_user_id_means_the_end_user_and_never_the_author(api):
    fill(api, {"feedbackId": "about", "userId": "ann"}, {"feedbackId": "by", "feedbackUserId": "ann"})
    assert (ids(api.list(userId="ann")), ids(api.list(feedbackUserId="ann"))) == (["about"], ["by"])


def test_a_mistake_in_a_query_is_a_400_that_names_it(api):
    mistakes = {
        "enviroment=prod": "enviroment",
        "environment[x]=prod": "environment[x]",
        "environment=a&environment=b": "environment",
        "entityType=null": "entityType",
        "reviewStatus=done": "reviewStatus",
        "timestamp[from]=1": "timestamp.from",
        "timestamp[start]=soon": "timestamp.start",
        "timestamp=soon": "timestamp",
        "tags=[1]": "tags.0",
        "value=high": "value",
        "value=nan": "value",
        "unset=scope": "unset",
        "page=-1": "page",
        "page=1.5": "page",
        "perPage=0": "perPage",
        "perPage=101": "perPage",
        "direction=asc": "direction",
        "field=value": "field",
        "after=1": "after",
        "limit=1": "limit",
        "mode=all": "mode",
        "mode=delta&page=0": "page",
        "mode=delta&direction=ASC": "direction",
        "mode=delta&limit=101": "limit",
        "mode=delta&after=": "after",
        "mode=delta&after=garbled": "after",
    }
    replies = {query: api.http.get(f"/feedback?{query}") for query in mistakes}
    assert {query: refused_field(reply) for query, reply in replies.items()} == mistakes
    assert {reply.json()["error"] for reply in replies.values()} == {"Invalid query parameters"}


def test_pages_go_by_timestamp_and_say_whether_more_follow(api):
    fill(api, *({"value": n, "traceId": "t", "timestamp": f"2026-03-01T12:00:{n * 5 % 12:02}Z"} for n in range(12)))
    oldest_first = sorted(range(12), key=lambda n: n * 5 % 12)
    for only in {}, {"traceId": "t"}:
        first = api.call("GET", "/feedback", **only)
        assert [r["value"] for r in first["feedback"]] == oldest_first[::-1][:10]
        assert first["pagination"] == {"total": 12, "page": 0, "perPage": 10, "hasMore": True}
        pages = [api.call("GET", "/feedback", page=n, perPage=6, direction="ASC", **only) for n in (0, 1, 2**53)]
        assert [[r["value"] for r in p["feedback"]] for p in pages] == [oldest_first[:6], oldest_first[6:], []]
        assert [p["pagination"]["hasMore"] for p in pages] == [True, False, False]


def test_paging_through_equal_timestamps_gives_each_record_once(api):
    fill(api, *({"feedbackId": f"{n:03}"} for n in range(350)))
    assert ids(api.list()) == [f"{n:03}" for n in range(350)]


def test_discovery_gives_the_sorted_values_found_on_live_feedback(api):
    fill(
        api,
        {"entityType": "tool", "entityName": "search", "tags": ["z", "a"], "environment": "prod", "serviceName": "s"},
        {"entityType": "agent", "entityName": "helper", "tags": ["a"], "environment": "dev", "value": "text"},
        {"feedbackId": "gone", "environment": "gone", "tags": ["gone"]},
    )
    api.call("DELETE", "/feedback", {"feedbackIds": ["gone"]})
    summary = {"feedbackType": "rating", "feedbackSource": "", "count": 2, "numericCount": 1, "scale": [1, 5]}
    summary["isEvaluator"] = False
    found = {
        "entity-types": {"entityTypes": ["agent", "tool"]},
        "entity-names": {"names": ["helper", "search"]},
        "entity-names?entityType=tool": {"names": ["search"]},
        "service-names": {"serviceNames": ["s"]},
        "environments": {"environments": ["dev", "prod"]},
        "tags": {"tags": ["a", "z"]},
        "tags?entityType=agent": {"tags": ["a"]},
        "feedback-types": {"types": [summary]},
    }
    assert {route: api.http.get(f"/discovery/{route}").json() for route in found} == found


def test_capabilities_say_that_feedback_is_served(api):
    capabilities = api.call("GET", "/capabilities")["capabilities"]
    assert [capabilities[name] for name in ("feedback", "deltaPolling", "metrics")] == [True, True, False]


def test_a_trace_is_found_by_any_spelling_of_its_id(api):
    assert api.http.get(f"/traces/{wire.TRACE}").status_code == 404
    api.send("traces", wire.traces(*wire.agent_run()))
    trace = api.call("GET", f"/traces/{wire.TRACE.upper()}")
    assert trace["traceId"] == wire.TRACE
    assert {s["spanId"]: s["parentSpanId"] for s in trace["spans"]} == {
        wire.ROOT_SPAN: None,
        wire.LLM_SPAN: wire.ROOT_SPAN,
    }


def test_pages_are_the_same_however_their_stretch_of_time_is_found(core, monkeypatch):
    monkeypatch.setattr(sql, "DEEP_ROWS", 7)
    seconds = [1, 2, 2, 3, *[500] * 9, *range(501, 600), 10**6, 10**9, 10**9]  # clumps, ties and lone ends
    rated = (wire.rating(f"f{n}", time_ns=second * 10**9) for n, second in enumerate(seconds))
    ingest.receive_logs(core, "t", wire.logs(*rated))
    for direction, size in ("ASC", 3), ("DESC", 5):
        pages = [listing.page(core, "t", (), PageRequest(n, size, direction=direction)) for n in range(115 // size + 2)]
        records = [record for page in pages for record in page.feedback]
        assert [r.timestamp.timestamp() for r in records] == sorted(seconds, reverse=direction == "DESC")
        assert {page.pagination.total for page in pages} == {len({r.feedback_id for r in records})}
