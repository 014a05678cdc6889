import base64
import json
import time

import pytest

from otel_feedback.model.requests import DeleteRequest
from otel_feedback.model.times import iso_ms
from otel_feedback.service.alerts.config import read_alerts
from otel_feedback.service.alerts.watch import Watcher
from otel_feedback.service.filters import read_filter
from otel_feedback.service.opening import open_core
from otel_feedback.service.privacy.deletes import delete_feedback
from otel_feedback.service.themes.config import ThemesConfig
from otel_feedback.service.themes.query import themes
from otel_feedback.service.themes.running import Worker
from otel_feedback.service.themes.state import EMBEDDINGS, THEMES, Theming
from otel_feedback.store import sql
from otel_feedback.store.opening import open_store
from tests.insights.support import store
from tests.support.otlp_receiver import HttpReceiver
from tests.themes.comments import SUBJECTS, UNRELATED
from tests.themes.support import default_model, votes

pytestmark = pytest.mark.slow

DAY_MS = 86_400_000
SECRET = "whsec_" + base64.b64encode(bytes(32)).decode()


class CountingModel:
    def __init__(self):
        self.texts, self.width, self.fingerprint = [], default_model().width, default_model().fingerprint

    def embed(self, texts):
        self.texts += texts
        return default_model().embed(texts)


class Node:
    """One server's core and worker, on a clock that can be stopped."""

    def __init__(self, store, *, is_on=True):
        self.stopped_ns, self.model = None, CountingModel() if is_on else None
        theming = Theming(ThemesConfig()) if is_on else None
        self.core = open_core(store, themes=theming, now_ns=lambda: self.stopped_ns or time.time_ns())
        self.worker = Worker(self.core, self.model)

    def add(self, records, tenant="t"):
        store(self.core, tenant, records)
        return self.work(tenant)

    def delete(self, ids):
        delete_feedback(self.core, "t", DeleteRequest(list(ids)))

    def work(self, tenant="t"):
        time.sleep(self.core.store.settle_s)
        self.worker.run()
        return self.core.themes and self.themes(tenant)

    def themes(self, tenant="t", **filters):
        return themes(self.core, tenant, filters)

    def records(self, filters, tenant="t"):
        conditions = read_filter(self.core, tenant, filters)
        found = self.core.store.query(tenant, lambda table: sql.by_change(table, conditions, after=0, limit=10**6))
        return {change.entry.id: change.entry.sent.comment for change in found}

    def notes(self, space):
        with self.core.store.read("t") as reader:
            return reader.scan_notes(space, "", 10**6)

    def theme_of(self, subject):
        [found] = [own for own in self.themes().themes if own.examples[0] in SUBJECTS[subject]]
        return found


@pytest.fixture
def node(core):
    return Node(core.store)


def of(*subjects):
    return [comment for subject in subjects for comment in SUBJECTS[subject]]


def days_ago(days):
    return iso_ms(time.time_ns() // 10**6 - int(days * DAY_MS))


def test_comments_group_by_meaning_and_filters_select_exactly_their_records(node):
    subjects = SUBJECTS.keys() - {"wordy"}  # which the model finds to be two
    complaints = votes(of(*subjects - {"thanks"}) + UNRELATED[:12], environment="prod")
    found = node.add(complaints + votes(of("thanks"), 1) + votes(of("slow"), feedbackSource="evaluator"))
    assert (len(found.themes), found.pending) == (9, 0)
    for subject in subjects:
        comments, theme = SUBJECTS[subject], node.theme_of(subject)
        selected = node.records(theme.filters)
        assert len(selected) == theme.count == sum(theme.trend)
        assert len(set(selected.values()) & set(comments)) >= 0.8 * max(len(comments), theme.count)
        assert theme.negative_rate == (subject != "thanks")
        assert any(theme.name.casefold() in comment.casefold() for comment in comments)
    other = node.records(found.other_filters)
    assert len(other) == found.other and set(other.values()) >= set(UNRELATED[:12])
    narrow = node.themes(environment="prod", search="link")
    assert [(own.name, own.count) for own in narrow.themes] == [
        (node.theme_of("links").name, len(node.records({"theme": narrow.themes[0].id, "search": "link"})))
    ]


@pytest.mark.parametrize(
    ("comments", "counts"),
    [
        (of("refund", "links") + UNRELATED[:6], [12, 12]),
        (UNRELATED, []),
        (["slow"], []),
        (["slow", "wrong"], []),
        (["wrong", "Wrong ", "WRONG"] * 20 + ["great"] * 9 + ["potato"], [60, 9]),
        (["👍"] * 5 + ["👎"] * 4 + ["🎉", "🤔", "🐢"] + [" "] * 5, [5, 4]),
        (["Ответ неверный", "Спасибо большое", "Слишком медленно", "回答太慢了", "链接坏了", "谢谢你的帮助"], []),
        (["Es muy lento", "Merci beaucoup", "Le lien ne fonctionne pas", "La respuesta es incorrecta"], []),
        (["Dit is te traag", "De link is kapot", "De prijs is te hoog", "Dank je, dit is top", "Het is fout"], []),
    ],
    ids=["thirty", "unrelated", "one", "two", "repeats", "emoji", "other scripts", "other languages", "Dutch"],
)
def test_few_short_repeated_and_unreadable_comments(node, comments, counts):
    found = node.add(votes(comments))
    assert [theme.count for theme in found.themes] == counts
    assert (found.other, found.pending) == (len(comments) - sum(counts), 0)


PRAISE = ["Very fast response", "The answer came really fast", "Quick response", "Very helpful", "That helped a lot"]
BLAME = ["Very slow response", "The answer came really slowly", "Slow response", "Not helpful", "Not helpful at all"]


@pytest.mark.parametrize("others", [[], of(*SUBJECTS.keys() - {"slow", "thanks"})], ids=["regrouped", "extended"])
def test_complaints_do_not_join_the_praise_that_they_resemble(node, others):
    before = node.add(votes(PRAISE * 8, 1, timestamp=days_ago(3)) + votes(others, timestamp=days_ago(3)))
    after = node.add(votes(BLAME * 4))
    for theme in after.themes:
        assert not ((texts := set(node.records(theme.filters).values())) & {*PRAISE} and texts & {*BLAME})
    new = [own for own in after.themes if own.name in BLAME]
    assert [(own.count, own.negative_rate, own.status) for own in new] == [(12, 1, "new"), (8, 1, "new")]
    assert {(own.id, own.name) for own in before.themes} <= {(own.id, own.name) for own in after.themes}
    regrouped = node.add(votes(UNRELATED[:30]))
    sides = [{own.id for own in found.themes if own.name in PRAISE + BLAME} for found in (after, regrouped)]
    assert sides[0] == sides[1] and len(sides[0]) == 4


def test_a_subject_with_mixed_votes_stays_whole_and_praise_does_not_name_its_complaints(node):
    [theme] = node.add(votes(of("links")[::2]) + votes(of("links")[1::2], 1)).themes
    assert (theme.count, theme.negative_rate) == (12, 0.5)
    node.add(votes(["Very helpful"] * 9 + ["So helpful"], 1) + votes(["Not very helpful"]))
    assert [own.name for own in node.themes(search="helpful").themes] == ["Very helpful"]
    assert [own.name for own in node.themes(search="helpful", negative=True).themes] == ["Not very helpful"]


def test_rants_give_a_short_name(node):
    rants = [
        f"Well. I have used this since {year}. " + " ".join(of("refund")[year % 4 :]) * 9 for year in range(2020, 2025)
    ]
    [theme] = node.add(votes(rants)).themes
    assert "refund" in theme.name.casefold() and len(theme.name) <= 70
    assert max(map(len, theme.examples)) <= 300


def test_themes_keep_ids_and_names_and_each_text_is_embedded_once_across_restarts(node):
    subjects = "slow", "links", "refund", "login"
    first = node.add(votes([comment for subject in subjects for comment in SUBJECTS[subject][:8]]))
    node.worker.release()
    restarted = Node(node.core.store)
    later = restarted.add(votes(of(*subjects, "code")))
    assert {(own.id, own.name) for own in first.themes} < {(own.id, own.name) for own in later.themes}
    assert sorted(node.model.texts + restarted.model.texts) == sorted(of(*subjects, "code"))
    slow = restarted.theme_of("slow")
    restarted.add(votes(["These replies are painfully slow"]))
    assert "These replies are painfully slow" in restarted.records(slow.filters).values()


def test_a_new_and_a_growing_theme_are_pointed_out_and_a_busy_day_is_not(node):
    usual = of("slow", "links", "refund")
    node.add([vote for day in range(2, 22, 2) for vote in votes(usual, timestamp=days_ago(day))])
    assert {theme.status for theme in node.add(votes(usual * 3, timestamp=days_ago(0.5))).themes} == {None}
    node.add(votes(of("login")) + votes(of("links") * 4))
    statuses = [node.theme_of(subject).status for subject in ("slow", "links", "login")]
    assert statuses == [None, "growing", "new"]


def test_a_new_theme_is_found_without_regrouping_the_rest(node):
    before = node.add(votes(of(*SUBJECTS.keys() - {"login"}) + UNRELATED))
    after = node.add(votes(SUBJECTS["login"][:10]))
    assert [own for own in after.themes if own.id not in {old.id for old in before.themes}] == [node.theme_of("login")]
    assert len(after.themes) == len(before.themes) + 1


def test_a_deleted_comment_leaves_names_and_examples_at_once_and_then_the_store(node):
    records = votes(of("slow", "links"))
    node.add(records)
    slow = node.theme_of("slow")
    shown = {own["feedbackId"] for own in records if own["comment"] in slow.examples or slow.name in own["comment"]}
    node.delete(shown)
    for found in node.themes(), node.work():
        [after] = [own for own in found.themes if own.id == slow.id]
        assert after.count == slow.count - len(shown)
        assert after.name not in ("", slow.name) and not set(after.examples) & set(slow.examples)
    assert len(node.notes(EMBEDDINGS)) == len(records) - len(shown)
    node.delete(own["feedbackId"] for own in records)
    assert node.work().themes == []
    assert (node.notes(EMBEDDINGS), list(node.notes(THEMES))) == ({}, ["state"])


def test_tenants_share_nothing(node):
    [ours] = node.add(votes(of("slow"))).themes
    [theirs] = node.add(votes(of("slow")[:8]), "other").themes
    assert (node.themes().themes[0].count, theirs.count) == (12, 8)
    assert ours.id != theirs.id and node.records(ours.filters, "other") == {}


def test_with_themes_off_a_deletion_takes_the_embeddings(node):
    records = votes(of("slow"))
    node.add(records)
    node.worker.release()
    off = Node(node.core.store, is_on=False)
    off.work()
    assert len(off.notes(EMBEDDINGS)) == 12
    off.delete([records[0]["feedbackId"]])
    off.work()
    assert off.notes(EMBEDDINGS) == off.notes(THEMES) == {}
    assert Node(node.core.store).work().themes[0].count == 11


def test_another_model_reads_all_again(node):
    node.add(votes(of("slow")))
    node.worker.release()
    other = Node(node.core.store)
    other.model.fingerprint = "another"
    assert other.work().themes[0].count == len(other.model.texts) == 12


def test_of_several_servers_one_works_all_answer_and_another_takes_over(clickhouse, tmp_path, request):
    shared = open_store(clickhouse.new_url(), tmp_path)
    request.addfinalizer(shared.close)
    node, second, off = Node(shared), Node(shared), Node(shared, is_on=False)
    node.stopped_ns = second.stopped_ns = off.stopped_ns = time.time_ns()
    found = node.add(votes(of("login", "links")))
    assert second.add(votes(of("refund"))).pending == 12
    off.work()
    assert [own.id for own in second.themes().themes] == [own.id for own in found.themes] and not second.model.texts
    node.stopped_ns = second.stopped_ns = node.stopped_ns + 60 * 10**9
    assert len(second.work().themes) == 3 and len(second.model.texts) == 12
    assert node.work().themes == second.themes().themes and len(node.model.texts) == 24


def test_a_theme_of_20000_records_is_a_filter(node):
    [theme] = node.add(votes(of("slow")[:10] * 2000)).themes
    conditions = read_filter(node.core, "t", theme.filters)
    assert node.core.store.query("t", lambda table: sql.aggregate(table, conditions, ["count(*)"]))[0] == 20_000
    assert theme.count == 20_000


@pytest.mark.parametrize("comments", [0, 1])
def test_an_alert_has_themes_and_their_names_only_if_it_asks_for_comments(node, comments):
    node.core.public_url = "https://feedback.example"
    node.add(votes(of("refund"), timestamp=days_ago(3)) + votes(of("thanks") * 3, 1) + votes(of("links")))
    with HttpReceiver() as receiver:
        hooks = {"webhook": {"url": receiver.endpoint, "secret": SECRET}, "slack": {"url": receiver.endpoint}}
        rule = {"type": "thumbs", "below": 0.9, "window": "1h", "comments": comments, **hooks}
        node.core.alerts = read_alerts({"floor": rule}, ["t"], "t")
        Watcher(node.core, "floor").step()
        slack, webhook = (request.body.decode() for request in receiver.requests)
    [theme], links = json.loads(webhook)["data"]["themes"], node.theme_of("links")
    assert (theme["id"], theme["status"], len(node.records(theme["filters"]))) == (links.id, "new", 12)
    assert "12 comments share a new theme" in slack and f"theme={links.id}" in slack
    assert [links.name in body for body in (slack, webhook)] == [bool(comments)] * 2


def test_an_alert_waits_for_its_comments_to_be_read(node):
    store(node.core, "t", votes(of("links")))
    with HttpReceiver() as receiver:
        rule = {"type": "thumbs", "below": 0.9, "window": "1h", "webhook": {"url": receiver.endpoint, "secret": SECRET}}
        node.core.alerts = read_alerts({"floor": rule}, ["t"], "t")
        (watcher := Watcher(node.core, "floor")).step()
        assert not receiver.requests
        node.work()
        watcher.step()
        [request] = receiver.requests
    assert [own["count"] for own in json.loads(request.body)["data"]["themes"]] == [12]
