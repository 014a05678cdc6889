"""The dashboard's figures count exactly their period, and lead to exactly their records."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from otel_feedback.service.review.addresses import inbox_address
from tests.web.answers import create_many

MS = timedelta(milliseconds=1)


def card(page, name):
    return page.locator(".stat").filter(has_text=re.compile(f"^{name}"))


def figure(page, name):
    return card(page, name).locator("b")


def pick_days(page, first, last):
    page.get_by_label("Period", exact=True).select_option("pick")
    page.get_by_label("First day").fill(first)
    page.get_by_label("Last day").fill(last)
    page.get_by_role("button", name="Show", exact=True).click()


def test_a_period_counts_nothing_past_its_ends_in_any_time_zone(api, open_view):
    create_many(api, [{"value": 1, "timestamp": f"2026-{day}T12:00:00Z"} for day in ("06-30", "07-01")])
    page = open_view(api)
    pick_days(page, "2026-01-01", "2026-06-30")
    expect(figure(page, "Votes")).to_have_text("1")
    expect(page.get_by_label("Period", exact=True).locator(":checked")).to_have_text("Jan 1, 2026 – Jun 30, 2026")

    berlin = open_view(api, "dashboard?from=2026-06-24T00:00:00Z&to=2026-07-01T00:00:00Z", timezone_id="Europe/Berlin")
    expect(figure(berlin, "Votes")).to_have_text("1")
    expect(berlin.get_by_label("Period", exact=True).locator(":checked")).to_have_text(
        re.compile(r"Jun 24, 2026, 2:00\sAM – Jul 1, 2026, 2:00\sAM")
    )


def test_days_begin_and_end_where_the_readers_clock_changes(api, open_view):
    # Santiago has no midnight on 6 September 2026, and 25 hours on 4 April.
    zone, page = ZoneInfo("America/Santiago"), open_view(api, timezone_id="America/Santiago")
    for number, (first, days) in enumerate([((9, 6), 1), ((9, 6), 5), ((9, 2), 4), ((4, 4), 1), ((1, 3), 250)]):
        start = datetime(2026, *first, tzinfo=zone)
        start_utc, end_utc = start.astimezone(UTC), (start + timedelta(days=days)).astimezone(UTC)
        times = [start_utc - MS, start_utc, end_utc - MS, end_utc]
        create_many(api, [{"feedbackType": f"t{number}", "value": 1, "timestamp": t.isoformat()} for t in times])
        page.goto(f"{api.url}/#/dashboard?feedbackType=t{number}&range=24h")
        expect(page.get_by_text("matches in this period")).to_be_visible()
        pick_days(page, f"{start:%F}", f"{start + timedelta(days=days - 1):%F}")
        expect(card(page, "Votes")).to_have_text(re.compile(r"Votes2 .*%1 in the previous period"))
        card(page, "Votes").click()
        expect(page.locator(".summary")).to_contain_text("2 records")


def test_a_relative_period_moves_when_the_day_turns(api, open_view):
    create_many(api, [{"value": 1, "timestamp": f"2026-06-{day}T12:00:00Z"} for day in (14, 14, 20, 21)])
    page = open_view(api)
    page.clock.set_fixed_time(datetime(2026, 6, 20, 23, 59, tzinfo=UTC))
    page.get_by_label("Period", exact=True).select_option("7d")
    expect(figure(page, "Votes")).to_have_text("3")
    page.clock.set_fixed_time(datetime(2026, 6, 21, 0, 1, tzinfo=UTC))
    expect(figure(page, "Votes")).to_have_text("2")
    card(page, "Votes").click()
    expect(page.locator(".row")).to_have_count(2)
    page.clock.set_fixed_time(datetime(2026, 6, 27, 0, 1, tzinfo=UTC))
    expect(page.locator(".row")).to_have_count(1)


def test_figures_keep_their_type_and_meaning_whatever_the_filters(api, open_view):
    old = (datetime.now(UTC) - timedelta(days=20)).isoformat()
    create_many(api, [{"feedbackType": "judge", "feedbackSource": "evaluator", "value": n % 2} for n in range(30)])
    create_many(api, [{"value": value} for value in [1] * 3 + [2] * 8 + [5]])
    create_many(api, [{"feedbackType": "score", "value": value, "timestamp": old} for value in [0, 0.5] + [1] * 20])
    for source, values in ("web", (1, 0, 0)), ("app", (1, -1)):
        create_many(api, [{"feedbackType": "thumbs", "feedbackSource": source, "value": value} for value in values])
    page = open_view(api, "dashboard?value.max=1")
    page.get_by_role("button", name="rating").click()
    expect(figure(page, "Negative")).to_have_text("3")
    card(page, "Negative").click()
    expect(page.locator(".summary")).to_contain_text("3 records · 3 negative")

    page.get_by_role("link", name="Dashboard").click()
    current = page.get_by_role("group", name="Type and source").locator("[aria-pressed=true]")
    expect(current).to_contain_text("rating")
    page.get_by_label("Period", exact=True).select_option("30d")
    expect(page.get_by_role("button", name="score")).to_be_visible()
    expect(current).to_contain_text("rating")

    page.get_by_role("button", name="thumbs web").click()
    expect(page.locator(".stat b")).to_have_text(["33.3%", "3", "2", "3"])
    api.create(feedbackType="thumbs", feedbackSource="web", value=0)
    expect(figure(page, "Votes")).to_have_text("4")
    assert page.locator(".stat b, .tabs [aria-pressed=true] .count, .breakdown td:nth-child(2)").all_inner_texts() == [
        *("4", "25%", "4", "3", "4", "4")
    ]
    page.get_by_role("button", name="judge").click()
    expect(page.locator(".stat > :first-child")).to_have_text(["Mean score", "Scores", "Negative"])
    page.goto(f"{api.url}/#/dashboard?feedbackType=score&range=30d&value.min=1")
    expect(figure(page, "Mean")).to_have_text("1.00")


def test_any_filter_in_the_address_is_shown_and_obeyed_and_a_bad_one_is_explained(api, open_view):
    facts = {
        "tools": ["[1]", "b"],
        "durationMs": 1500,
        "metadata": {"plan": "a&b"},
        "timestamp": "2026-03-01T00:00:00Z",
    }
    others = [{"durationMs": 2000}, {"tools": ["b"]}, {"timestamp": "2026-03-01T00:00:00.001Z"}]
    create_many(api, [{"value": 1, **facts, **other} for other in [{}, {"feedbackSource": "evaluator"}, *others]])
    filters = {
        "tools": ["[1]", "b"],
        "durationMs": {"max": 2000, "maxExclusive": True},
        "metadata": {"plan": "a&b"},
        "timestamp": {"end": "2026-03-01T00:00:00Z"},
    }
    page = open_view(api, inbox_address(filters).removeprefix("#/"))
    expect(page.locator(".summary")).to_contain_text("2 records")
    page.get_by_role("link", name="Duration below 2 s").click()
    expect(page.locator(".summary")).to_contain_text("3 records")

    for view, words in ("inbox?value.max=low", "“Value up to” needs a number"), ("dashboard?colour=red", "not exist"):
        page.goto(f"{api.url}/#/{view}")
        expect(page.get_by_role("alert")).to_contain_text(words)


def test_the_first_run_screen_says_when_feedback_is_refused(api, open_view):
    page = open_view(api)
    expect(page.get_by_text("Send your first feedback")).to_be_visible()
    assert api.http.post("/feedback", json={"feedback": {"feedbackType": "thumbs"}}).status_code == 400
    expect(page.get_by_role("alert")).to_contain_text("The server refused feedback just now: invalid value")


def test_putting_the_type_into_the_address_reads_no_figures_again(api, open_view):
    create_many(api, [{"value": 1}, {"value": 5}])
    page = open_view(api)
    expect(page).to_have_url(re.compile("feedbackType=rating"))
    expect(page.get_by_text("Nothing stands out.")).to_be_visible()
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    asked = page.evaluate("performance.getEntriesByType('resource').map((entry) => entry.name)")
    assert sum("/review/overview" in address for address in asked) == 1
