"""`FeedbackClient` and `AsyncFeedbackClient`: the same calls, blocking or awaited."""

import os
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

import httpx

from otel_feedback.client import DEFAULT_URL, calls, streams
from otel_feedback.client.remote import Remote
from otel_feedback.client.steps import Plan, StreamPlan, carry_out, carry_out_async, single

P = ParamSpec("P")
T = TypeVar("T")
Http = TypeVar("Http", httpx.Client, httpx.AsyncClient)


class _Client(Generic[Http]):
    _http_class: type[Http]

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        ca_file: str | os.PathLike[str] | None = None,
        project_id: str | None = None,
        timeout_s: float = 60,
        retries: int = 3,
    ) -> None:
        """`url`, `key` and `ca_file` default to OTEL_FEEDBACK_URL, OTEL_FEEDBACK_KEY and OTEL_FEEDBACK_CA_FILE.

        For Mastra Platform give its URL, an access token as `key`, and a `project_id`.
        """
        url = url or os.environ.get("OTEL_FEEDBACK_URL") or DEFAULT_URL
        self._remote = Remote(url, key or os.environ.get("OTEL_FEEDBACK_KEY"), project_id, timeout_s, retries)
        self._http: Http = self._http_class(verify=self._remote.tls(ca_file or os.environ.get("OTEL_FEEDBACK_CA_FILE")))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._remote.name!r})"


def _blocking(plan: Callable[Concatenate[Remote, P], Plan[T]]) -> Callable[Concatenate["FeedbackClient", P], T]:
    @wraps(plan)
    def method(self: "FeedbackClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        [result] = carry_out(self._http, single(plan(self._remote, *args, **kwargs)))
        return result

    return method


def _iterated(
    plan: Callable[Concatenate[Remote, P], StreamPlan[T]],
) -> Callable[Concatenate["FeedbackClient", P], Generator[T, None, None]]:
    @wraps(plan)
    def method(self: "FeedbackClient", /, *args: P.args, **kwargs: P.kwargs) -> Generator[T, None, None]:
        return carry_out(self._http, plan(self._remote, *args, **kwargs))

    return method


def _awaited(
    plan: Callable[Concatenate[Remote, P], Plan[T]],
) -> Callable[Concatenate["AsyncFeedbackClient", P], Coroutine[Any, Any, T]]:
    @wraps(plan)
    async def method(self: "AsyncFeedbackClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        [result] = [item async for item in carry_out_async(self._http, single(plan(self._remote, *args, **kwargs)))]
        return result

    return method


def _iterated_async(
    plan: Callable[Concatenate[Remote, P], StreamPlan[T]],
) -> Callable[Concatenate["AsyncFeedbackClient", P], AsyncGenerator[T, None]]:
    @wraps(plan)
    def method(self: "AsyncFeedbackClient", /, *args: P.args, **kwargs: P.kwargs) -> AsyncGenerator[T, None]:
        return carry_out_async(self._http, plan(self._remote, *args, **kwargs))

    return method


class FeedbackClient(_Client[httpx.Client]):
    """Reads and changes stored feedback. Threads may share one. Every failure is a FeedbackError."""

    _http_class = httpx.Client

    request = _blocking(calls.request)
    create = _blocking(calls.create)
    create_many = _blocking(calls.create_many)
    get = _blocking(calls.get)
    replace = _blocking(calls.replace)
    review = _blocking(calls.review)
    delete = _blocking(calls.delete)
    delete_traces = _blocking(calls.delete_traces)
    page = _blocking(calls.page)
    delta = _blocking(calls.delta)
    aggregate = _blocking(calls.aggregate)
    breakdown = _blocking(calls.breakdown)
    time_series = _blocking(calls.time_series)
    percentiles = _blocking(calls.percentiles)
    drivers = _blocking(calls.drivers)
    compare = _blocking(calls.compare)
    agreement = _blocking(calls.agreement)
    themes = _blocking(calls.themes)
    answers = _blocking(calls.answers)
    sample_answers = _blocking(calls.sample_answers)
    alerts = _blocking(calls.alerts)
    test_alert = _blocking(calls.test_alert)
    get_trace = _blocking(calls.get_trace)
    discover = _blocking(calls.discover)
    feedback_types = _blocking(calls.feedback_types)
    capabilities = _blocking(calls.capabilities)
    import_records = _blocking(calls.import_records)
    send_otlp = _blocking(calls.send_otlp)
    rehydrate = _iterated(streams.rehydrate)
    iterate = _iterated(streams.iterate)
    watch = _iterated(streams.watch)
    export = _iterated(streams.export)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncFeedbackClient(_Client[httpx.AsyncClient]):
    """FeedbackClient for `await` and `async for`."""

    _http_class = httpx.AsyncClient

    request = _awaited(calls.request)
    create = _awaited(calls.create)
    create_many = _awaited(calls.create_many)
    get = _awaited(calls.get)
    replace = _awaited(calls.replace)
    review = _awaited(calls.review)
    delete = _awaited(calls.delete)
    delete_traces = _awaited(calls.delete_traces)
    page = _awaited(calls.page)
    delta = _awaited(calls.delta)
    aggregate = _awaited(calls.aggregate)
    breakdown = _awaited(calls.breakdown)
    time_series = _awaited(calls.time_series)
    percentiles = _awaited(calls.percentiles)
    drivers = _awaited(calls.drivers)
    compare = _awaited(calls.compare)
    agreement = _awaited(calls.agreement)
    themes = _awaited(calls.themes)
    answers = _awaited(calls.answers)
    sample_answers = _awaited(calls.sample_answers)
    alerts = _awaited(calls.alerts)
    test_alert = _awaited(calls.test_alert)
    get_trace = _awaited(calls.get_trace)
    discover = _awaited(calls.discover)
    feedback_types = _awaited(calls.feedback_types)
    capabilities = _awaited(calls.capabilities)
    import_records = _awaited(calls.import_records)
    send_otlp = _awaited(calls.send_otlp)
    rehydrate = _iterated_async(streams.rehydrate)
    iterate = _iterated_async(streams.iterate)
    watch = _iterated_async(streams.watch)
    export = _iterated_async(streams.export)

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
