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


def nested(random, size):
    """Services hold agents, which hold versions; regions hold organizations, which hold people. Ids abound."""
    votes = []
    for n in range(size):
        service, user = random.randrange(3), random.randrange(1200)
        agent = f"{service}.{random.randrange(3)}"
        version = f"{agent}.{random.choice([0, 1, 1])}"
        votes.append({
            "serviceName": f"service-{service}", "entityName": agent, "rootEntityName": agent,
            "entityVersionId": version, "userId": f"u{user}", "organizationId": f"o{user % 15}",
            "environment": f"r{user % 15 // 5}", "threadId": f"t{user}-{random.randrange(2)}", "requestId": f"q{n}",
            "runId": f"run{n // 2}", "resourceId": f"file{random.randrange(700)}", "messageId": f"m{n}",
            "metadata": {f"flag{k}": random.random() < 0.3 for k in range(8)} | {"shard": random.randrange(64)},
        })  # fmt: skip
    return votes, [
        {"serviceName": "service-2"},
        {"entityName": "1.1"},
        {"entityVersionId": "0.2.1"},
        {"organizationId": "o7"},
        {"environment": "r2"},
        {"metadata": {"flag3": True}},
        {"metadata": {"flag1": True, "flag6": True}},
    ]


def retrieval(random, size):
    """A hidden topic and difficulty drive everything: documents come in clusters, and numbers move together."""
    topic, votes = skewed(random, "topic", 8, 0.6), []
    for _ in range(size):
        about, hard = topic(), random.gauss(0, 1)
        documents = (
            [] if random.random() < 0.08 else [f"{about}/{n}" for n in range(8) if random.random() < 0.6 - n / 16]
        )
        tokens = int(400 * len(documents) + math.exp(6 + 0.5 * hard + random.gauss(0, 0.4)))
        model = "large" if hard + random.gauss(0, 0.7) > 0.8 else "small"
        tools = ["search"] + ["sql"] * (hard + random.gauss(0, 1) > 0.5) + ["chart"] * (random.random() < 0.15)
        votes.append({
            "tags": [about], "documents": documents, "model": model, "inputTokens": tokens, "tools": sorted(tools),
            "failedTools": ["sql"] if "sql" in tools and random.random() < 0.25 else [],
            "cost": tokens * (1e-5 if model == "large" else 1e-6),
            "durationMs": math.exp(7.5 + 0.6 * hard + random.gauss(0, 0.4)),
        })  # fmt: skip
    return votes, [
        {"documents": ["topic-0/1"]},
        {"failedTools": ["sql"]},
        {"tags": ["topic-2"]},
        {"durationMs": {"min": 4300}},
        {"unset": ["documents"]},
        {"model": "large"},
        {"tools": ["sql"], "tags": ["topic-0"]},
    ]


def crowds(random, size):
    """Everyone votes about eight times, tempers differ widely, and one person in fifty hates everything."""
    people = [
        {
            "feedbackUserId": f"c{n}",
            "organizationId": f"team-{random.randrange(60)}",
            "lean": 9 if n % 50 == 0 else random.gauss(-0.2, 0.9),
            "metadata": {"device": random.choice(["ios", "android", "web"]), "country": f"k{random.randrange(25)}"},
        }
        for n in range(size // 8)
    ]
    votes = []
    for _ in range(size):
        arm, agent = random.choice(["control", "terse", "chatty"]), random.choice("vwxyz")
        model = f"{arm}-model" if random.random() < 0.8 else "fallback"
        votes.append(random.choice(people) | {"experimentId": arm, "entityName": agent, "model": model})
    return votes, [
        {"experimentId": "terse"},
        {"entityName": "x"},
        {"metadata": {"device": "ios"}},
        {"model": "fallback"},
    ]


TUNING = [support_desk, regulars, reviewers]
HELD_OUT = [nested, retrieval, crowds]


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
