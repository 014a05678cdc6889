"""Findings, answers served, alerts, themes, comparison and agreement: each figure opens exactly its records."""

import json
import re
import time
from datetime import UTC, datetime, timedelta
from itertools import chain

from playwright.sync_api import expect

from tests.support import wire
from tests.support.waiting import eventually
from tests.themes.comments import SUBJECTS
from tests.web.answers import create_many, trace_id
from tests.web.test_dashboard_page import card, figure

MARKUP = '<img src=x onerror="alert(1)">: [a]&b=c'
PHONE = {"width": 360, "height": 740}


def thumbs(count, negative, days_ago=0, **fields):
    common = {"feedbackType": "thumbs", "feedbackSource": "user", **fields}
    if days_ago:
        common["timestamp"] = (datetime.now(UTC) - timedelta(days=days_ago)).isoformat()
    return [{"value": -1 if n < negative else 1, **common} for n in range(count)]


def opens(page, link, summary):
    link.click()
    expect(page.locator(".summary")).to_contain_text(re.compile(rf"(?<![\d,]){summary}"))
    page.go_back()


def test_findings_follow_the_figures_and_each_opens_exactly_its_records(api, open_view, check_accessible):
    kept = {"tags": ["kept"], "metadata": {"region": "eu"}}
    causes = [
        {"documents": [MARKUP, "common"]},
        {"metadata": {"region": "eu", "plan.tier": "pro"}},
        {"tags": ["kept", "b"]},
    ]
    votes = thumbs(400, 20, documents=["common"], **kept)
    for count, cause in zip((60, 50, 40), causes, strict=True):
        own = {"documents": ["common"]} | kept | cause
        votes += thumbs(count, count - 10, **own)
        # None of these is among a finding's records.
        votes += thumbs(3, 3, 40, **own) + thumbs(3, 3, **own | {"feedbackSource": "evaluator"})
        votes += thumbs(3, 3, **own | {"tags": ["b"]}) + thumbs(3, 3, **own | {"metadata": {"plan.tier": "pro"}})
        votes += thumbs(3, 3, value="words", **own)
    create_many(api, votes)

    page, held = open_view(api, "elsewhere"), []
    page.route("**/feedback/drivers*", lambda route: held.append(route))
    page.goto(f"{api.url}/#/dashboard?tags=kept&metadata.region=eu")
    page.reload()
    expect(figure(page, "Votes")).to_have_text("550")
    findings = page.get_by_role("region", name="Findings")
    expect(findings.get_by_role("status", name="Loading")).to_be_visible()
    eventually(lambda: page.evaluate("true") and held)[0].continue_()
    page.unroute("**/feedback/drivers*")

    links = findings.get_by_role("link")
    expect(links).to_have_count(3)
    expect(links.first).to_have_text(f"Answers that used {MARKUP}: 83% negative, against 18% otherwise (60 votes)")
    expect(findings).to_contain_text("association, not proof")
    expect(findings).not_to_contain_text("What changed")
    expect(page.get_by_role("region", name="Themes")).to_have_count(0)
    check_accessible(page)
    for count in 60, 50, 40:
        opens(page, links.filter(has_text=f"({count} votes)"), f"{count} records · {count - 10} negative")

    page.goto(f"{api.url}/#/dashboard?tags=b&metadata.region=eu&unset=model&value.max=-1")
    expect(findings).to_contain_text("Nothing stands out")


def test_a_change_is_put_down_to_a_group_that_got_worse_or_to_a_shift_in_traffic(api, open_view, check_accessible):
    def traffic(feedback_type, before, now):
        return [
            vote
            for days_ago, groups in ((20, before), (1, now))
            for own, (count, negative) in zip(({"durationMs": 500}, {"durationMs": 9000}), groups, strict=True)
            for vote in thumbs(count, negative, days_ago, feedbackType=feedback_type, **own)
        ]

    create_many(api, traffic("worse", [(200, 20), (100, 10)], [(200, 20), (100, 60)]))
    create_many(api, traffic("shift", [(240, 24), (40, 24)], [(130, 13), (150, 90)]))
    page = open_view(api, "dashboard?feedbackType=worse", viewport=PHONE, color_scheme="dark")
    changed = page.get_by_role("group", name="What changed")
    expect(changed).to_contain_text("26.7% negative, against 10% in the previous period")
    expect(changed.get_by_role("link")).to_have_text(re.compile("Got worse .*: 60% negative, up from 10%"))
    check_accessible(page)
    opens(page, changed.get_by_role("link"), "100 records · 60 negative")
    page.get_by_role("button", name="shift user").click()
    expect(changed.get_by_role("link")).to_have_text(
        re.compile("Traffic shifted .*: now 54% of the votes, up from 14%")
    )


def test_votes_are_set_against_answers_served_only_where_both_count_the_same(api, open_view):
    now_ns = time.time_ns()
    runs = (wire.agent_run(trace_id(n), "rare" if n <= 10 else "usual", start_ns=now_ns) for n in range(1, 41))
    api.send("traces", wire.traces(*(span for run in runs for span in run)))
    create_many(api, [{**vote, "traceId": trace_id(n), "tags": ["a"]} for n, vote in enumerate(thumbs(5, 2), 1)])
    page = open_view(api)
    expect(figure(page, "Answers rated")).to_have_text("12.5%")
    expect(card(page, "Answers rated")).to_contain_text("5 of 40 served")
    expect(figure(page, "Complaints")).to_have_text("50")
    opens(page, card(page, "Complaints"), "2 records")

    now = datetime.now(UTC)
    minutes = f"from={now - timedelta(minutes=10):%FT%TZ}&to={now + timedelta(minutes=10):%FT%TZ}"
    for uncountable in "tags=a", minutes:
        page.goto(f"{api.url}/#/dashboard?entityName=rare")
        expect(figure(page, "Complaints")).to_have_text("200")
        with page.expect_response("**/feedback/drivers*"):
            page.goto(f"{api.url}/#/dashboard?{uncountable}")
        expect(page.get_by_text("Nothing stands out")).to_be_visible()
        expect(page.locator(".stat > :first-child")).to_have_text(["Satisfaction", "Votes", "Negative", "Needs review"])

    create_many(api, thumbs(20, 20))  # on answers that were never counted
    page.goto(f"{api.url}/#/dashboard")
    expect(figure(page, "Votes")).to_have_text("25")
    expect(figure(page, "Answers rated")).to_have_text("12.5%")
    expect(card(page, "Complaints")).to_have_count(0)


def test_a_firing_alert_is_said_everywhere_and_marked_on_its_own_trend(start_server, open_view, check_accessible):
    api = start_server(config={"alerts": {"floor": {"type": "thumbs", "below": 0, "window": "1h"}}}).api()
    create_many(api, thumbs(30, 28) + thumbs(4, 0, 2) + thumbs(5, 5, feedbackSource="evaluator") + [{"value": 3}])
    [alert] = eventually(lambda: api.call("GET", "/alerts")["alerts"], 90)
    page = open_view(api)
    firing, marked = page.locator(".firing"), page.get_by_role("list", name="Alerts in this period")
    expect(firing).to_contain_text(f"The alert “floor” is firing. {alert['description']}")
    expect(marked).to_contain_text("Firing")
    check_accessible(page)
    # The trend's own colours have no more red than blue.
    page.locator(".wide canvas").evaluate("canvas => window.trend = canvas")
    is_marked = """() => trend.getContext("2d").getImageData(0, 0, trend.width, trend.height).data
        .some((red, at, all) => at % 4 === 0 && all[at + 3] === 255 && red > all[at + 2] + 80)"""
    eventually(lambda: page.evaluate(is_marked))
    for place in firing, marked:
        opens(page, place.get_by_role("link"), "30 records · 28 negative")

    for other in "thumbs evaluator", "rating":
        page.get_by_role("button", name=other).click()
        expect(page.get_by_role("button", name=other)).to_have_attribute("aria-pressed", "true")
        expect(marked).to_have_count(0)
        expect(firing).to_be_visible()


def test_themes_open_exactly_their_comments_and_a_new_one_comes_first(start_server, open_view, check_accessible):
    def remarks(comments, negative, days_ago, **fields):
        votes = thumbs(len(comments), negative, days_ago, **fields)
        return [{**vote, "comment": comment} for vote, comment in zip(votes, comments, strict=True)]

    api = start_server(config={"themes": {}}).api()
    steps = {1: 1, 5: -1, 9: 1, 12: -1}  # by days ago, so that each comment comes with both votes
    subjects = [SUBJECTS[name] for name in ("slow", "human", "refund")]
    usual = [remarks(comments[::step], 6, days) for comments in subjects for days, step in steps.items()]
    broken = remarks([f"{comment} <b>" for comment in SUBJECTS["links"]] * 2, 24, 0)
    create_many(api, [*chain(*usual), *broken, *remarks(SUBJECTS["links"], 0, 0, feedbackSource="qa")])
    request = {"filters": {"feedbackSource": "user"}}
    eventually(lambda: not api.call("POST", "/feedback/themes", request)["pending"], 300)
    themes = api.call("POST", "/feedback/themes", request)["themes"]

    page = open_view(api, viewport=PHONE)
    rows = page.get_by_role("region", name="Themes").locator("tbody tr")
    expect(rows).to_have_count(len(themes))
    [new] = [theme for theme in themes if theme["status"] == "new"]
    assert new != themes[0]
    expect(rows.first.locator("th > *")).to_have_text([new["name"], "New", "".join(new["examples"])])
    expect(rows.first).to_contain_text("<b>")
    expect(rows.first.locator("td")).to_have_text(["", str(new["count"]), "100%"])
    check_accessible(page)
    opens(page, rows.first.get_by_role("link"), f"{new['count']} records")


def test_two_versions_models_periods_or_any_filters_are_compared(api, open_view, check_accessible):
    old, new = {"entityVersionId": "v9", "tags": ["kept"]}, {"entityVersionId": "v10", "tags": ["kept"]}
    create_many(api, thumbs(100, 50, **old) + thumbs(100, 5, **new) + thumbs(7, 7, entityVersionId="v10"))
    create_many(api, thumbs(10, 2, model="one", **new) + thumbs(10, 3, model=MARKUP, **new | {"tags": ["kept", "b"]}))
    create_many(api, thumbs(50, 0, 20, **old))
    page = open_view(api, "dashboard", viewport=PHONE)
    page.get_by_role("link", name="Compare").click()
    difference = page.get_by_role("region", name="Difference")
    verdict, counts = difference.get_by_role("heading", level=3), difference.locator("td a")
    expect(counts).to_have_text(["100", "127"])

    page.goto(f"{api.url}/#/compare?tags=kept")
    expect(counts).to_have_text(["100", "120"])
    expect(verdict).to_have_text("v10 is better than v9")
    expect(difference).to_contain_text(re.compile(r"\+41.7 pts \(95% interval \+\d\d.\d pts to \+5\d.\d pts\)"))
    check_accessible(page)
    opens(page, counts.last, "120 records · 10 negative")

    difference.get_by_role("button", name="Period").click()
    expect(counts).to_have_text(["50", "220"])
    opens(page, counts.first, "50 records")
    difference.get_by_role("button", name="Agent").click()
    expect(difference).to_contain_text("fewer than two agents")
    difference.get_by_role("button", name="Model").click()
    expect(verdict).to_have_text("Too early to tell")
    expect(difference).to_contain_text(re.compile(r"About [\d,]+ more votes would settle it"))
    expect(difference.get_by_label("Model A")).to_have_value(MARKUP)
    check_accessible(page)

    difference.get_by_role("button", name="Any filters").click()
    difference.get_by_role("link", name="Model one").click()
    expect(counts).to_have_text(["10", "220"])
    difference.get_by_role("button", name="Filter", exact=True).last.click()
    page.get_by_label("Field").select_option("tags")
    page.get_by_label("Equals").fill("b")
    page.keyboard.press("Enter")
    expect(counts).to_have_text(["10", "10"])


def test_disagreements_open_in_the_inbox_and_export_as_a_dataset(api, open_view, check_accessible):
    pairs = [(-1, 0.1)] * 4 + [(-1, 0.9)] * 3 + [(1, 0.2)] * 1 + [(1, 0.8)] * 12
    records = []
    for number, (vote, score) in enumerate(pairs, 1):
        own = [
            {"feedbackType": "thumbs", "feedbackSource": "user", "value": vote},
            {"feedbackType": "judge", "feedbackSource": "evaluator", "value": score},
        ]
        if number <= 5:
            labels = {"ann": "fine", "bob": "fine" if number > 2 else MARKUP}
            own += [{"feedbackType": "topic", "value": text, "feedbackUserId": name} for name, text in labels.items()]
        records += [{**record, "traceId": trace_id(number)} for record in own]
    create_many(api, records)
    page = open_view(api, "compare")
    agreement = page.get_by_role("region", name="Agreement")
    expect(agreement).to_contain_text("They agree on 80% of 20 answers")
    expect(agreement).to_contain_text(re.compile(r"kappa 0\.53 .*Rank correlation 0\.13 "))
    expect(agreement.locator("td")).to_have_text(["4", "3", "1", "12"])
    check_accessible(page)
    opens(page, agreement.get_by_role("link", name="Open 4 disagreements"), "8 records")
    with page.expect_download() as download:
        agreement.get_by_role("button", name="Export as a dataset").click()
    rows = map(json.loads, download.value.path().read_text().splitlines())
    assert {re.search(r"0{30}\w\w", json.dumps(row))[0] for row in rows} == set(map(trace_id, (5, 6, 7, 8)))

    for rater, author in ("First rater", "ann"), ("Second rater", "bob"):
        agreement.get_by_label(rater, exact=True).select_option(label="topic from no source")
        expect(agreement.get_by_text("of 20 answers")).to_have_count(0)
        agreement.get_by_label(f"{rater}'s author").fill(author)
        page.keyboard.press("Enter")
        expect(page).to_have_url(re.compile(author))
    expect(agreement.locator("td")).to_have_text(["fine", "fine", "3", "fine", MARKUP, "2"])
    opens(page, agreement.get_by_role("link", name="Open 2 disagreements"), "4 records")
