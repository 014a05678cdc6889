import base64
import itertools
import json
import time
from random import Random
from statistics import median

import numpy as np
import pytest
from standardwebhooks import Webhook

from otel_feedback.errors import InvalidInput
from otel_feedback.model.requests import DeleteRequest, ReviewRequest
from otel_feedback.model.times import iso_ms
from otel_feedback.service.alerts.config import read_alerts
from otel_feedback.service.alerts.detector import Run, has_recovered
from otel_feedback.service.alerts.state import statuses
from otel_feedback.service.alerts.watch import Watcher
from otel_feedback.service.filters import read_filter
from otel_feedback.service.opening import open_core
from otel_feedback.service.privacy.deletes import delete_feedback
from otel_feedback.service.write.api_writes import review
from otel_feedback.store import sql
from otel_feedback.store.opening import open_store
from tests.insights import streams
from tests.insights.support import post, store
from tests.support.cli import Cli
from tests.support.otlp_receiver import HttpReceiver
from tests.support.waiting import eventually

SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()
HOUR_S = 3600


@pytest.fixture
def receiver():
    with HttpReceiver() as receiver:
        yield receiver


class Team:
    """A rule with a webhook, its votes, and a clock that moves only when told."""

    def __init__(self, core, receiver, **settings):
        self.core, self.receiver, self.now_s = core, receiver, int(time.time()) - 60 * 86_400
        self._random, self._ids = Random(0), itertools.count()
        hook = {"url": receiver.endpoint, "secret": SECRET}
        core.alerts = read_alerts({"rule": {"type": "thumbs", "webhook": hook, **settings}}, ["t"], "t")
        core.now_ns, core.public_url = lambda: self.now_s * 10**9, "https://feedback.example"
        self.watcher = Watcher(core, "rule")

    def vote(self, count, every, *, ago_s=0, **fields):
        """One in `every` is negative; they come a second apart. Gives their ids."""
        self.now_s += 0 if ago_s else count
        votes = [
            {
                "feedbackId": f"v{next(self._ids)}",
                "feedbackType": "thumbs",
                "value": 1 if (n + 1) % every else -1,
                "timestamp": iso_ms((self.now_s - ago_s - count + n + 1) * 1000),
                "model": self._random.choice(["a", "b"]),
                **fields,
            }
            for n in range(count)
        ]
        store(self.core, "t", votes)
        return [vote["feedbackId"] for vote in votes]

    def events(self, wait_s=60):
        """What the receiver takes in the next step."""
        self.now_s += wait_s
        self.watcher.step()
        taken, self.receiver.accepted = self.receiver.accepted, []
        return list(map(json.loads, taken))


@pytest.fixture
def team(core, receiver):
    team = Team(core, receiver)
    team.vote(600, 8)
    assert team.events() == []
    return team


@pytest.mark.slow
def test_steady_votes_seldom_raise_an_alert_and_a_rise_soon_does():
    assert sum(streams.false_alerts(seed, streams.strangers, 0.12, 2000, 50_000) for seed in range(6)) < 3
    assert median(streams.delay(seed, streams.strangers, 5000) for seed in range(60)) <= 150


def test_a_rise_that_lasts_does_not_end_by_chance():
    negative, voters = streams.strangers(np.random.default_rng(0), np.full(6000, 0.22))
    assert not any(has_recovered(Run(negative[:end], voters[:end], 120), 0.12) for end in range(120, 6000, 10))


def test_a_fall_is_told_once_with_its_figures_and_drivers_and_then_its_end(team):
    team.vote(40, 8)
    team.vote(25, 1, documents=["kb-old"], comment="private words")
    team.vote(40, 8)
    [fired] = team.events()
    alert, [request] = fired["data"], team.receiver.requests
    assert Webhook(SECRET).verify(request.body, request.headers) == fired
    assert (fired["type"], alert["name"], alert["group"]) == ("alert.fired", "rule", {})
    assert alert["previousNegativeRate"] == pytest.approx(0.125, abs=0.01) and alert["negativeRate"] > 0.4
    assert [driver["filters"] for driver in alert["drivers"]] == [{"documents": ["kb-old"]}]
    assert alert["url"].startswith("https://feedback.example/#/inbox?") and b"private" not in request.body
    conditions = read_filter(team.core, "t", alert["filters"])
    assert team.core.store.query("t", lambda table: sql.aggregate(table, conditions, ["count(*)"])) == (alert["count"],)

    team.vote(100, 2)
    assert team.events() == [] and statuses(team.core, "t").rules[0].state == "firing"
    team.vote(200, 8)
    [resolved] = team.events()
    assert (resolved["type"], resolved["data"]["id"]) == ("alert.resolved", alert["id"])
    assert team.events() == []
    team.vote(50, 2)
    assert [event["type"] for event in team.events()] == ["alert.fired"]


def test_a_fall_within_one_small_agent_is_found(team):
    team.vote(100, 10, entityName="small")
    for _ in range(10):
        team.vote(40, 8)
        team.vote(2, 1, entityName="small")
    assert [event["data"]["group"] for event in team.events()] == [{"entityName": "small"}]


def test_a_bad_release_is_found_without_a_past_of_its_own_and_ends_when_rolled_back(team):
    for _ in range(10):
        team.vote(40, 8)
        team.vote(2, 1, entityVersionId="v2")
    [fired] = team.events()
    assert fired["data"]["description"].startswith("Answers with version v2: 100% negative, up from 1")
    assert [event["data"]["resolution"] for event in team.events(25 * HOUR_S)] == ["quiet"]


@pytest.mark.parametrize(
    "harmless",
    [
        {"feedbackUserId": "angry"},
        {"sessionId": "one sitting"},
        {"ago_s": 2 * HOUR_S},
        {"ago_s": 2 * HOUR_S, "reviewStatus": "reviewed"},
        {"feedbackSource": "evaluator"},
        {"feedbackType": "other"},
    ],
    ids=str,
)
def test_these_thumbs_down_raise_nothing(team, harmless):
    assert team.events(5 * HOUR_S) == []
    team.vote(80, 1, **harmless)
    assert team.events() == []
    team.vote(16, 8)
    assert team.events() == []
    team.vote(60, 2)
    assert len(team.events()) == 1


def test_a_backlog_that_trickles_in_raises_nothing(team):
    assert team.events(5 * HOUR_S) == []
    for _ in range(15):
        team.vote(4, 1, ago_s=2 * HOUR_S)
        assert team.events(5) == []


def test_reviewing_old_votes_does_not_hide_a_slow_rise(team):
    old = team.vote(8, 1)
    assert team.events() == team.events(2 * HOUR_S) == []
    for key in old:
        review(team.core, "t", key, ReviewRequest(review_status="reviewed"))
    assert team.events() == []
    team.vote(12, 1)
    [fired] = team.events()
    assert fired["data"]["count"] >= 20


def test_a_rule_that_cannot_be_checked_says_why(core, receiver):
    Team(core, receiver, filter={"theme": "other"}).events()
    assert "themes are off" in statuses(core, "t").rules[0].last_error


def test_a_small_team_that_all_turns_negative_is_believed(team):
    for who in "abcd" * 3:
        team.vote(3, 1, feedbackUserId=who)
    assert len(team.events()) == 1


def test_an_outage_and_a_restart_neither_lose_nor_repeat_a_message(team):
    team.receiver.script.extend([HttpReceiver.BUSY] * 2)
    team.vote(40, 1)
    assert team.events() == []
    [rule] = statuses(team.core, "t").rules
    assert rule.unsent == 1 and "503" in rule.last_error
    team.vote(200, 10)
    team.watcher = Watcher(team.core, "rule")
    types = [[event["type"] for event in team.events()] for _ in range(4)]
    assert types == [[], ["alert.fired"], ["alert.resolved"], []]
    assert len({request.headers["webhook-id"] for request in team.receiver.requests[:3]}) == 1
    assert statuses(team.core, "t").rules[0].last_error is None


def test_of_two_servers_one_tells_and_the_other_takes_over(clickhouse, receiver, tmp_path):
    url = clickhouse.new_url(settle_ms=1000)
    stores = [open_store(url, tmp_path) for _ in range(2)]
    try:
        first, second = (Team(open_core(own), receiver) for own in stores)
        first.vote(600, 8)
        first.vote(40, 1)
        second.now_s = first.now_s
        assert [len(team.events(20)) for team in (first, second, first, second)] == [1, 0, 0, 0]
        first.vote(200, 10)
        second.now_s = first.now_s
        assert [event["type"] for event in second.events()] == ["alert.resolved"]
        assert first.events() == []
    finally:
        for own in stores:
            own.close()


def test_comments_are_sent_when_asked_for_unless_deleted_meanwhile(core, receiver):
    team = Team(core, receiver, comments=3)
    receiver.script.append(HttpReceiver.BUSY)
    team.vote(600, 8)
    team.vote(40, 1)
    team.vote(1, 1, comment="kept")
    ids = team.vote(1, 1, comment="regretted")
    assert team.events() == []
    delete_feedback(core, "t", DeleteRequest(ids))
    assert team.events()[0]["data"]["comments"] == ["kept"]


def test_a_floor_counts_people_and_does_not_flap(core, receiver):
    team = Team(core, receiver, below=0.5, window="1h")
    team.vote(20, 10)
    team.vote(30, 1, feedbackUserId="angry")
    assert team.events() == []
    team.vote(5, 1)
    assert [event["data"]["below"] for event in team.events()] == [0.5]
    team.vote(8, 100)
    assert team.events() == []
    team.vote(40, 100)
    assert [event["data"]["resolution"] for event in team.events()] == ["recovered"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"below": 3}, "both below and window"),
        ({"below": 3, "window": "soon"}, "alerts.r.window: expected a number and a unit"),
        ({"tenant": "other"}, "alerts.r.tenant: no key"),
        ({"filter": {"modle": "a"}}, "alerts.r.filter.modle: unknown filter"),
        ({"slack": {"url": "hooks.example/secret"}}, "alerts.r.slack: the url must start with"),
    ],
)
def test_a_bad_rule_is_refused_with_its_place(settings, message):
    with pytest.raises(InvalidInput, match=message):
        read_alerts({"r": {"type": "thumbs", **settings}}, ["t"], "t")


@pytest.mark.slow
def test_a_server_tells_slack_and_shows_the_alert(start_server, receiver):
    rule = {"type": "thumbs", "slack": {"url": f"{receiver.endpoint}/secret-path"}}
    server = start_server(config={"alerts": {"thumbs": rule}, "public_url": "https://feedback.example"})
    api, cli = server.api(), Cli(server.api())
    receiver.script.append((404, {}, b"no_service"))
    assert "no_service" in cli("alerts", "--test", status=1).stderr
    cli("alerts", "thumbs", "--test")
    assert json.loads(receiver.accepted.pop())["text"].startswith("Test: thumbs")

    votes = [{"feedbackType": "thumbs", "value": 1 if n % 8 else -1, "model": "good"} for n in range(400)]
    post(api, votes)
    post(api, [{"feedbackType": "thumbs", "value": -1, "model": "<!channel>"}] * 40)
    [message] = eventually(lambda: receiver.accepted, 60)
    assert b"<!channel>" not in message and b"<https://feedback.example/#/inbox?" in message
    eventually(lambda: api.call("GET", "/alerts")["rules"][0]["unsent"] == 0)
    shown = cli("alerts").stdout
    assert "firing" in shown and "negative, up from" in shown
    metrics = api.http.get(f"{server.url}/metrics").text
    assert 'otel_feedback_alerts_firing{rule="thumbs",tenant="default"} 1.0' in metrics
    assert "secret-path" not in server.log + shown
