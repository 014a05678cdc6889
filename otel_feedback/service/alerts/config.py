"""The `alerts:` section."""

import math
import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, field

from otel_feedback.errors import InvalidInput
from otel_feedback.model.filters import parse_filter
from otel_feedback.model.parsing import convert, within
from otel_feedback.model.times import AGE_FORM, read_age
from otel_feedback.service.notify.config import Hook, SignedHook, SlackHook

_NAME = re.compile(r"\w[\w .-]{0,63}")


class Rule(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    type: Annotated[str, Meta(min_length=1)]
    tenant: str
    source: str | None = None
    filter: dict[str, Any] = field(default_factory=dict)
    below: float | None = None
    window: str | None = None
    min_voters: Annotated[int, Meta(ge=1)] = 10
    comments: Annotated[int, Meta(ge=0, le=10)] = 0
    slack: SlackHook | None = None
    webhook: SignedHook | None = None

    @property
    def hooks(self) -> dict[str, Hook]:
        return {name: hook for name, hook in (("slack", self.slack), ("webhook", self.webhook)) if hook}

    @property
    def window_ms(self) -> int:
        age = read_age(self.window or "")
        return int(age.total_seconds() * 1000) if age else 0

    def filters(self) -> dict[str, Any]:
        """Its votes. An evaluator's are among them only if it names a source or asks for them."""
        own = {name: given for name, given in msgspec.to_builtins(self.filter).items() if given is not None}
        own |= {"feedbackType": self.type} | ({} if self.source is None else {"feedbackSource": self.source})
        return own if own.keys() & {"feedbackSource", "source"} else {"evaluator": False} | own


def read_alerts(section: Mapping[str, Any], tenants: Collection[str], default_tenant: str) -> dict[str, Rule]:
    """Each rule's checked settings. Errors name the place and quote no secret."""
    rules = {}
    for name, settings in section.items():
        try:
            if not _NAME.fullmatch(name):
                raise InvalidInput("a rule's name is at most 64 letters, digits, spaces and . _ -")
            given = {"tenant": default_tenant} | convert(settings or {}, dict[str, Any])
            rules[name] = rule = convert(given, Rule, strict=False)
            _check(rule, tenants)
        except InvalidInput as error:
            raise InvalidInput(f"{within(f'alerts.{name}', error).field}: {error}") from None
    return rules


def _check(rule: Rule, tenants: Collection[str]) -> None:
    if rule.tenant not in tenants:
        raise InvalidInput(f"no key in auth.keys has the tenant {rule.tenant}, so it would never fire", "tenant")
    if (rule.below is None) != (rule.window is None):
        raise InvalidInput("a fixed floor takes both below and window; without them the rule needs no threshold")
    if rule.window is not None and not rule.window_ms:
        raise InvalidInput(f"expected {AGE_FORM}", "window")
    if rule.below is not None and not math.isfinite(rule.below):
        raise InvalidInput("expected a number", "below")
    if misplaced := rule.filter.keys() & {"timestamp", "feedbackType", "negative", "value"}:
        raise InvalidInput("a rule sets the time, the type and the values itself", f"filter.{min(misplaced)}")
    try:
        parse_filter(rule.filters())
    except InvalidInput as error:
        raise within("filter", error) from None
