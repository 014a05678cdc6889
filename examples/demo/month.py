"""A month of customers, reviewers and a judge, sent over OTLP.

An outdated document misleads the answers that use it, and the judge too. Six days ago one model began to ignore
its tools.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from random import Random

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from examples.demo.script import CLOSINGS, GRUMBLES, ITEMS, OPENINGS, OUTDATED_DOCUMENT, PRAISE, TOPICS
from examples.demo.shop import TOKEN_PRICES, Shop, Turn
from otel_feedback import FeedbackContext, FeedbackRecorder

MODELS = list(TOKEN_PRICES)
REGRESSED_MODEL = "demo-swift"
REGRESSION_DAYS = 6
EVALUATOR = "evaluator"
SERVICE = "example-outfitters"

_DAYS = 30
_THREADS_A_DAY = [52, 56, 49, 54, 47, 36, 33]


def send_month(endpoint: str) -> bool:
    """True once the server has acknowledged all the feedback."""
    resource = Resource({"service.name": SERVICE, "deployment.environment.name": "demo"})
    provider = TracerProvider(resource=resource)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{endpoint}/v1/traces"), max_queue_size=50_000))
    feedback = FeedbackRecorder(provider, endpoint=endpoint, protocol="http")
    shop, random, now = Shop(provider, feedback), Random(7), datetime.now(UTC)
    for age_days, turn, right in _turns(random):
        at = now - timedelta(days=age_days)
        context = shop.answer(turn, at, pace=random.uniform(0.6, 1.8))
        _react(feedback, random, context, turn, right, at + timedelta(seconds=random.uniform(8, 50)))
    provider.shutdown()
    return feedback.shutdown(timeout_s=120)


def _turns(random: Random) -> Iterator[tuple[float, Turn, str]]:
    """Each turn with its age in days, and the answer that it should have had."""
    for day in reversed(range(_DAYS)):
        for thread in range(_THREADS_A_DAY[day % 7]):
            age_days, model = day + random.uniform(0.01, 1), random.choices(MODELS, [4, 4, 2])[0]
            blanks = {"item": random.choice(ITEMS), "order": f"EX-{random.randrange(1000, 10000)}"}
            attributes = {
                "user.id": f"demo-user-{random.randrange(900):03}",
                "gen_ai.conversation.id": f"demo-thread-{day}-{thread}",
                "gen_ai.agent.version": "v2" if thread % 2 else "v1",
                "feedback.context.organization_id": random.choice(["example-us", "example-eu", "example-au"]),
                "feedback.context.experiment_id": random.choice(["control", "short-answers"]),
            }
            slip_rate = 0.55 if model == REGRESSED_MODEL and age_days < REGRESSION_DAYS else 0.04
            for position, topic in enumerate(random.sample(TOPICS, random.choice([1, 1, 2, 3]))):
                documents = random.sample(topic.documents, 2)
                if is_misled := topic.tag == "refunds" and random.random() < 0.45:
                    documents[0] = OUTDATED_DOCUMENT
                said = topic.wrong if random.random() < (0.75 if is_misled else slip_rate) else topic.right
                question, answer, right = (
                    text.format(**blanks) for text in (random.choice(topic.questions), said, topic.right)
                )
                turn = Turn(topic, question, answer, blanks["order"], blanks["item"], model, documents, attributes)
                yield age_days - position * 0.001, turn, right


def _react(
    feedback: FeedbackRecorder, random: Random, context: FeedbackContext, turn: Turn, right: str, at: datetime
) -> None:
    correct = turn.answer == right
    pleased = random.random() < (0.94 if correct else 0.05)
    if random.random() < 0.85:
        remark = random.choice(PRAISE if pleased else GRUMBLES if correct else turn.topic.complaints)
        if not (pleased or correct):
            remark = random.choice(OPENINGS) + remark.format(item=turn.item) + random.choice(CLOSINGS)
        feedback.vote(
            "thumbs",
            1 if pleased else -1,
            author=turn.attributes["user.id"],
            context=context,
            timestamp=at,
            comment=remark if random.random() < (0.1 if pleased else 0.85) else None,
            metadata={"channel": random.choice(["web", "web", "app"])},
        )
    if random.random() < 0.2:
        author = f"demo-reviewer-{random.randrange(1, 4)}"
        stars = random.choice([3, 4, 4, 5, 5, 5] if correct else [1, 1, 2])
        comment = None if correct else f"The answer contradicts what {turn.topic.tool} returned."
        feedback.add("rating", stars, author=author, source="qa", context=context, timestamp=at, comment=comment)
        if not correct:
            feedback.add("correction", right, author=author, source="qa", context=context, timestamp=at)
    if random.random() < 0.5:
        # It checks an answer against the documents that were found, so it passes what the outdated one says.
        passes = random.random() < (0.96 if correct or OUTDATED_DOCUMENT in turn.documents else 0.15)
        score = round(random.uniform(0.6, 1) if passes else random.uniform(0, 0.4), 2)
        feedback.add("correctness", score, source=EVALUATOR, context=context, timestamp=at)
