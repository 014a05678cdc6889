"""What is said in the demo. The shop, its customers and its models are all invented."""

from typing import Any, NamedTuple


class Topic(NamedTuple):
    agent: str
    tag: str
    questions: list[str]
    tool: str
    facts: dict[str, Any]  # what the tool returns
    right: str
    wrong: str  # what a model says when it ignores the tool
    complaints: list[str]


SYSTEM_PROMPT = "You help customers of Example Outfitters, a fictional shop. Answer only from tool results."
ITEMS = ["rain jacket", "tent", "daypack", "sleeping bag", "head torch", "camp stove", "fleece"]
PRAISE = ["Quick and clear, thanks.", "Exactly what I needed.", "That saved me a phone call."]
GRUMBLES = ["I wanted to talk to a person.", "Right, but not the answer I was hoping for.", "Too slow."]

TOPICS = [
    Topic(
        "support-agent",
        "returns",
        ["Can I still return the {item} I bought five weeks ago?", "How long do I have to send back my {item}?"],
        "get_return_policy",
        {"window_days": 60, "return_label": "free"},
        "You have 60 days from delivery to return the {item}, and the return label is free. "
        "You can print it from the page for order {order}.",
        "You have 14 days from delivery to return the {item}, and the return label is $9. "
        "You can print it from the page for order {order}.",
        ["Your website says 60 days, not 14.", "Since when do returns cost money?", "The policy page says otherwise."],
    ),
    Topic(
        "support-agent",
        "shipping",
        ["Where is order {order}?", "My {item} hasn't turned up. When will it arrive?"],
        "track_order",
        {"status": "in_transit", "arrives": "Thursday"},
        "Order {order} is on its way, and your {item} should arrive on Thursday. No signature is needed.",
        "Order {order} is marked delivered, and your {item} should be with a neighbour. No signature is needed.",
        ["Nothing was delivered. Tracking says it is in transit.", "I knocked on three doors for nothing."],
    ),
    Topic(
        "billing-agent",
        "refunds",
        ["When do I get my money back for the {item}?", "Has the refund for order {order} gone through?"],
        "get_refund",
        {"status": "issued", "to": "card", "working_days": 3},
        "The refund for your {item} was issued to your card, and should show within 3 working days.",
        "The refund for your {item} was issued as store credit, and should show within 30 working days.",
        ["I never asked for store credit.", "30 days for a refund? Your email said 3."],
    ),
    Topic(
        "billing-agent",
        "payments",
        ["Why was I charged twice for order {order}?", "I see two payments for one {item}. Is that right?"],
        "list_charges",
        {"charges": 1, "holds": 1, "hold_expires_days": 2},
        "You were charged once for order {order}. The second line is a hold, which your bank drops within 2 days.",
        "You were charged twice for order {order}. The second line is a service fee, which is not refundable.",
        ["What service fee? There is none on my receipt.", "My bank says it is only a hold."],
    ),
    Topic(
        "product-advisor",
        "stock",
        ["Is the {item} in stock in green?", "Could I pick up a green {item} today?"],
        "check_stock",
        {"in_stock": 7, "pickup": "today"},
        "The green {item} is in stock, with 7 left. Order by 4 pm and you can pick it up today.",
        "The green {item} is discontinued, with none left. Order by 4 pm and you can pick up another colour.",
        ["I am looking at it in stock on your site.", "The shop had a shelf full of them."],
    ),
]
