"""Generated votes with known causes, in worlds that differ as much as real applications do.

Each world gives JSON records without values, each with a `lean`: its voter's own tendency, in log odds. A cause is a
filter. TUNING are the worlds on which the search's constants were chosen; HELD_OUT were written and run after that.
"""

import math
import time
from random import Random

from otel_feedback.model.filters import matches, parse_filter
from otel_feedback.model.parsing import convert
from otel_feedback.model.record import Feedback
from otel_feedback.model.times import iso_ms

DAY_MS = 86_400_000
NOW_MS = int(time.time()) // 86_400 * DAY_MS


def skewed(random, prefix, count, power=1.0):
    """Draws names, the first ones most often."""
    names, total, cumulative = [f"{prefix}-{n}" for n in range(count)], 0, []
    for n in range(count):
        cumulative.append(total := total + (n + 1) ** -power)
    return lambda: random.choices(names, cum_weights=cumulative)[0]


def support_desk(random, size):
    """Agents have their own tools, documents and favourite model. People vote once or twice."""
    document = skewed(random, "kb", 12, 0.5)
    votes = []
    for _ in range(size):
        agent = random.randrange(4)
        model = agent % 3 if random.random() < 0.7 else random.randrange(3)
        tokens = int(random.lognormvariate(5 + model * 0.3, 0.6))
        tools = [f"tool-{agent}-{n}" for n in range(3) if random.random() < 0.5]
        user = random.randrange(size)
        votes.append({
            "entityName": f"agent-{agent}", "entityId": f"id-{agent}", "model": f"model-{model}",
            "entityVersionId": random.choice(["v1", "v1", "v2"]), "feedbackUserId": f"u{user}", "userId": f"u{user}",
            "organizationId": f"org-{user % 12}", "outputTokens": tokens,
            "durationMs": int(tokens * 12 * random.lognormvariate(0, 0.5)), "tools": tools,
            "failedTools": [tool for tool in tools if random.random() < 0.25],
            "documents": sorted({f"{agent}-{document()}" for _ in range(random.randrange(4))}),
            "metadata": {"plan": ["free", "pro", "team"][user % 12 % 3], "request": f"r{random.random()}"},
        })  # fmt: skip
    return votes, [
        {"documents": ["1-kb-0"]},
        {"model": "model-2"},
        {"tools": ["tool-3-1"]},
        {"organizationId": "org-5"},
        {"durationMs": {"min": 6500}},
        {"model": "model-1", "entityVersionId": "v2"},
        {"metadata": {"plan": "team"}, "entityName": "agent-0"},
    ]


def regulars(random, size):
    """A few people cast most votes, each with a temper of their own, and three are angry at everything."""
    person, page = skewed(random, "p", 900, 0.8), skewed(random, "page", 300, 0.7)
    leans, homes = {}, {}
    votes = []
    for n in range(size):
        who = f"angry-{n % 3}" if n % 14 == 0 else person()
        lean = leans.setdefault(who, 9 if who.startswith("angry") else random.gauss(0, 0.7))
        home = homes.setdefault(who, random.randrange(40))
        votes.append({
            "feedbackUserId": who, "userId": who, "organizationId": f"org-{home}", "lean": lean,
            "sessionId": f"{who}-{random.randrange(4)}", "model": random.choice("aab" if home % 2 else "bcd"),
            "environment": f"region-{home % 4}", "documents": sorted({page(), page()}),
            "tags": [tag for tag in ("long", "code", "image") if random.random() < 0.2],
        })  # fmt: skip
    return votes, [{"model": "d"}, {"documents": ["page-0"]}, {"tags": ["image"]}, {"environment": "region-1"}]


def reviewers(random, size):
    """Four reviewers rate everything. The harsh one mostly gets one agent."""
    votes = []
    for _ in range(size):
        who = random.randrange(4)
        votes.append({
            "feedbackUserId": f"reviewer-{who}", "lean": [0.9, 0, -0.2, -0.3][who],
            "entityName": "legal" if random.random() < (0.7 if who == 0 else 0.1) else random.choice(["sales", "hr"]),
            "model": f"m{random.randrange(6)}", "inputTokens": int(random.expovariate(1 / 3000)),
            "metadata": {"language": random.choice(["en"] * 6 + ["de", "fr", "ja"])},
        })  # fmt: skip
    return votes, [{"model": "m4"}, {"metadata": {"language": "ja"}}, {"inputTokens": {"min": 7000}}]


TUNING = [support_desk, regulars, reviewers]


def cast(random, votes, causes, *, base=0.12, raised=0.4, start_ms=NOW_MS - 7 * DAY_MS):
    """The votes as thumbs over a week, more often down where a cause holds."""
    filters, records = list(map(parse_filter, causes)), []
    for n, vote in enumerate(votes):
        record = {name: value for name, value in vote.items() if name != "lean"}
        record |= {"feedbackId": f"{start_ms}-{n}", "feedbackType": "thumbs", "value": 1}
        record["timestamp"] = iso_ms(start_ms + n * 7 * DAY_MS // len(votes))
        typed = convert(record, Feedback)
        rate = raised if any(matches(own, typed) for own in filters) else base
        odds = rate / (1 - rate) * math.exp(vote.get("lean", 0))
        records.append(record | {"value": -1 if random.random() < odds / (1 + odds) else 1})
    return records


def names_cause(filters, cause, records):
    """Whether a driver selects the votes that the cause does. A threshold may be a little off."""
    typed = [convert(record, Feedback) for record in records]
    found, planted = (
        {n for n, record in enumerate(typed) if matches(conditions, record)}
        for conditions in map(parse_filter, (filters, cause))
    )
    has_threshold = any(isinstance(given, dict) and name != "metadata" for name, given in cause.items())
    if has_threshold and filters.keys() == cause.keys():
        return len(found & planted) >= 0.6 * len(found | planted)
    return found == planted


def generated(world, seed, causes=1, size=3000):
    """Records and their planted causes, which take turns from seed to seed."""
    random = Random(f"{world.__name__} {seed} {causes}")
    votes, possible = world(random, size)
    planted = [possible[(seed + n) % len(possible)] for n in range(causes)]
    return cast(random, votes, planted), planted
