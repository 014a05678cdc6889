"""Themes in the comments, as the API gives them."""

from typing import Literal

from otel_feedback.model.requests import FilterFields, Request
from otel_feedback.model.responses import Response

OTHER = "other"
"""In place of a theme's id: the comments that have been read and fit none."""

Status = Literal["new", "growing"]


class ThemesRequest(Request):
    filters: FilterFields | None = None


class Theme(Response):
    """Its id is the same under any filters, and as a rule its name; the rest is of the comments selected."""

    id: str
    name: str
    count: int
    negative_rate: float | None  # None if no comment comes with a number
    trend: list[int]  # comments in each step from `trendStart`
    status: Status | None
    examples: list[str]
    filters: FilterFields  # laid over the request's, they select exactly the records counted


class Themes(Response):
    themes: list[Theme]  # largest first
    other: int
    other_filters: FilterFields
    pending: int  # comments not yet read
    trend_start: str | None
    trend_step_ms: int
