import logging
from types import SimpleNamespace

from otel_feedback.model.storage import Storage
from otel_feedback.server.housekeeping import _SpaceWatch
from otel_feedback.store import forecast
from tests.operations.test_retention import TRACES, send_spans

DAY_S = 86_400


def test_the_days_left_follow_the_last_days_growth(monkeypatch):
    clock, days = SimpleNamespace(), forecast.Forecast()
    monkeypatch.setattr(forecast, "time", clock)

    def at(seconds, size, room=3 * DAY_S):
        clock.monotonic = lambda: seconds
        return days.days_left(size, room)

    assert [at(0, 0), at(30, 30), at(40, 40, room=3456)] == [None, None, 0.04]
    assert {at(seconds, seconds) for seconds in range(3600, 2 * DAY_S, 60)} == {3}
    assert [at(seconds, 2 * DAY_S) for seconds in range(2 * DAY_S, 4 * DAY_S, 60)][-1] is None
    assert at(4 * DAY_S, 2 * DAY_S, room=0) == 0


def test_a_store_gives_its_free_space(core):
    send_spans(core, TRACES[0])
    space = core.store.space()
    assert (space.free_bytes > 0, space.refusing_spans) == (True, False)


def test_the_log_says_each_change_once(caplog):
    states = [Storage(0), *[Storage(0, 90)] * 2, *[Storage(0, 3)] * 2, *[Storage(0, 0, True)] * 2, Storage(0, 1)]
    watch = _SpaceWatch(SimpleNamespace(store=SimpleNamespace(space=iter(states).__next__)))
    with caplog.at_level(logging.INFO):
        for _ in states:
            watch.look()
    assert [(record.levelname, record.message[:18]) for record in caplog.records] == [
        ("INFO", "90.0 days of space"),
        ("WARNING", "3.0 days of space "),
        ("WARNING", "spans are being re"),
        ("WARNING", "spans are accepted"),
    ]
