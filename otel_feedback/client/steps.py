"""The only I/O of the clients. A plan is a generator that yields steps and is sent their results."""

import time
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterable, Iterator
from contextlib import AsyncExitStack, ExitStack, closing
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import httpx

T = TypeVar("T")


@dataclass(slots=True)
class Send:
    """Gives the response. With `stream`, a successful one's body is left for `Read`."""

    request: httpx.Request
    stream: bool = False


class Read:
    """Gives the next piece of the streamed body, and None at its end."""


@dataclass(slots=True)
class Pause:
    seconds: float


@dataclass(slots=True)
class Emit(Generic[T]):
    """Hands items to the caller."""

    items: Iterable[T]


Step = Send | Read | Pause
Plan = Generator[Step, Any, T]
StreamPlan = Generator[Step | Emit[T], Any, None]


def single(plan: Plan[T]) -> StreamPlan[T]:
    yield Emit([(yield from plan)])


def carry_out(http: httpx.Client, plan: StreamPlan[T]) -> Generator[T, None, None]:
    body: Iterator[bytes] = iter(())
    result: Any = None
    with closing(plan), ExitStack() as opened:
        while (step := _resume(plan, result)) is not None:
            result = None
            if isinstance(step, Emit):
                yield from step.items
            elif isinstance(step, Pause):
                time.sleep(step.seconds)
            else:
                try:
                    if isinstance(step, Read):
                        result = next(body, None)
                    elif (result := http.send(step.request, stream=True)).is_success and step.stream:
                        opened.callback(result.close)
                        body = result.iter_bytes()
                    else:
                        result.read()
                except httpx.HTTPError as error:
                    result = error


async def carry_out_async(http: httpx.AsyncClient, plan: StreamPlan[T]) -> AsyncGenerator[T, None]:
    from anyio import sleep  # comes with httpx, and is slow to import

    body: AsyncIterator[bytes] | None = None
    result: Any = None
    async with AsyncExitStack() as opened:
        opened.callback(plan.close)
        while (step := _resume(plan, result)) is not None:
            result = None
            if isinstance(step, Emit):
                for item in step.items:
                    yield item
            elif isinstance(step, Pause):
                await sleep(step.seconds)
            else:
                try:
                    if isinstance(step, Read):
                        result = body and await anext(body, None)
                    elif (result := await http.send(step.request, stream=True)).is_success and step.stream:
                        opened.push_async_callback(result.aclose)
                        body = result.aiter_bytes()
                    else:
                        await result.aread()
                except httpx.HTTPError as error:
                    result = error


def _resume(plan: StreamPlan[T], result: Any) -> Step | Emit[T] | None:
    try:
        return plan.throw(result) if isinstance(result, httpx.HTTPError) else plan.send(result)
    except StopIteration:
        return None
