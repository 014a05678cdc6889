"""Requests and answers of drivers, comparison and agreement.

An answer's `filters`, laid over those of its request, select exactly the records that it counts.
"""

from typing import Literal

from msgspec import UNSET, UnsetType

from otel_feedback.model.filters import Rater
from otel_feedback.model.requests import AnalyticsRequest, ComparePeriod, FilterFields, Request
from otel_feedback.model.responses import ConfidenceInterval, Response

DriverKind = Literal["higher", "worse", "better", "shift"]
Verdict = Literal["better", "worse", "same", "open"]


class DriversRequest(AnalyticsRequest):
    compare_period: ComparePeriod | None = None


class Driver(Response):
    """A rate is None where there are no votes. The previous figures come with `comparePeriod`."""

    description: str
    filters: FilterFields
    kind: DriverKind
    count: int
    negative_rate: float | None
    other_negative_rate: float | None
    share: float  # of all the votes
    previous_count: int | UnsetType = UNSET
    previous_negative_rate: float | UnsetType | None = UNSET
    previous_share: float | UnsetType = UNSET


class Drivers(Response):
    drivers: list[Driver]
    count: int
    negative_rate: float | None
    filters: FilterFields
    previous_count: int | UnsetType = UNSET
    previous_negative_rate: float | UnsetType | None = UNSET


class CompareRequest(AnalyticsRequest):
    a: FilterFields
    b: FilterFields


class Side(Response):
    count: int
    mean: float | None
    negative_rate: float | None
    filters: FilterFields


class Comparison(Response):
    a: Side
    b: Side
    difference: float | None  # the mean of b less the mean of a
    confidence_interval: ConfidenceInterval | None
    verdict: Verdict  # on b
    votes_needed: int | None  # on both sides together, while the verdict is open
    description: str


class AgreementRequest(Request):
    a: Rater
    b: Rater
    filters: FilterFields | None = None


class Case(Response):
    a: str
    b: str
    count: int


class Disagreements(Response):
    count: int  # of pairs
    records: int  # those of their records that match the request's filters
    filters: FilterFields


class Agreement(Response):
    pairs: int
    agreement: float | None
    kappa: float | None  # None also where both only ever say one and the same thing
    rank_correlation: float | None
    basis: Literal["negative", "label"]
    cases: list[Case]
    disagreements: Disagreements
    description: str
