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
    documents: list[str]  # what a search for it may find


SYSTEM_PROMPT = "You help customers of Example Outfitters, a fictional shop. Answer only from tool results."
ITEMS = ["rain jacket", "tent", "daypack", "sleeping bag", "head torch", "camp stove", "fleece"]
OUTDATED_DOCUMENT = "kb-refund-2019"
"""It says that refunds are store credit, and a model that reads it mostly repeats that."""

PRAISE = [
    "Quick and clear, thanks.",
    "Exactly what I needed.",
    "That saved me a phone call.",
    "Thanks, very helpful!",
    "Great help, thank you.",
    "Helpful and easy to understand.",
    "Perfect answer, thanks a lot.",
]
GRUMBLES = [
    "I wanted to talk to a person.",
    "Let me speak to a human, please.",
    "How do I reach a real person instead of a bot?",
    "Put me through to a human agent.",
    "Too slow.",
    "The reply took ages to load.",
    "Why is this chat so slow to respond?",
    "I waited far too long for a reply.",
    "Right, but not the answer I was hoping for.",
    "The font is tiny on my phone.",
    "Do you sell gift cards?",
    "meh",
]
OPENINGS = ["", "", "", "", "Hmm. ", "No. ", "Sorry, but no. ", "Really? "]
CLOSINGS = ["", "", "", "", " Please fix this.", " Not happy.", " Can someone check?"]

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
        [
            "Your website says I have 60 days to return it, not 14.",
            "Since when do returns cost money?",
            "The returns policy page says otherwise.",
            "Return labels have always been free.",
            "14 days to return a {item} is not what your policy says.",
            "Why would I pay $9 for a return label?",
            "I was promised free returns for 60 days.",
            "The return window it gave me is wrong.",
        ],
        ["kb-returns", "kb-return-labels", "kb-warranty"],
    ),
    Topic(
        "support-agent",
        "shipping",
        ["Where is order {order}?", "My {item} hasn't turned up. When will it arrive?"],
        "track_order",
        {"status": "in_transit", "arrives": "Thursday"},
        "Order {order} is on its way, and your {item} should arrive on Thursday. No signature is needed.",
        "Order {order} is marked delivered, and your {item} should be with a neighbour. No signature is needed.",
        [
            "Nothing was delivered. Tracking says it is in transit.",
            "None of my neighbours has the parcel.",
            "It says delivered, but my {item} never arrived.",
            "My package has not been delivered yet.",
            "The courier's tracking shows the parcel is still on its way.",
            "No delivery came, to me or to next door.",
            "Wrong delivery status for my order.",
        ],
        ["kb-delivery-times", "kb-tracking", "kb-couriers"],
    ),
    Topic(
        "billing-agent",
        "refunds",
        ["When do I get my money back for the {item}?", "Has the refund for order {order} gone through?"],
        "get_refund",
        {"status": "issued", "to": "card", "working_days": 3},
        "The refund for your {item} was issued to your card, and should show within 3 working days.",
        "The refund for your {item} was issued as store credit, and should show within 30 working days.",
        [
            "I never asked for store credit.",
            "30 days for a refund? Your email said 3.",
            "I want the refund on my card, not as store credit.",
            "Store credit is useless to me. Refund my money.",
            "Why is the refund for my {item} a voucher?",
            "I paid by card, so refund my card.",
            "A month is far too long to wait for a refund.",
            "This refund policy sounds years out of date.",
        ],
        ["kb-refunds", "kb-payment-methods", "kb-gift-cards"],
    ),
    Topic(
        "billing-agent",
        "payments",
        ["Why was I charged twice for order {order}?", "I see two payments for one {item}. Is that right?"],
        "list_charges",
        {"charges": 1, "holds": 1, "hold_expires_days": 2},
        "You were charged once for order {order}. The second line is a hold, which your bank drops within 2 days.",
        "You were charged twice for order {order}. The second line is a service fee, which is not refundable.",
        [
            "What service fee? There is none on my receipt.",
            "My bank says the second charge is only a hold.",
            "Nobody told me about a service fee.",
            "I will not pay a hidden fee for a {item}.",
            "Charging me twice and calling it a fee is not on.",
            "The checkout showed no extra fee.",
            "Take this second charge off my bill.",
        ],
        ["kb-card-holds", "kb-payment-methods", "kb-invoices"],
    ),
    Topic(
        "product-advisor",
        "stock",
        ["Is the {item} in stock in green?", "Could I pick up a green {item} today?"],
        "check_stock",
        {"in_stock": 7, "pickup": "today"},
        "The green {item} is in stock, with 7 left. Order by 4 pm and you can pick it up today.",
        "The green {item} is discontinued, with none left. Order by 4 pm and you can pick up another colour.",
        [
            "I am looking at it in stock on your site.",
            "The shop had a shelf full of green ones.",
            "The green {item} is not discontinued.",
            "Your site shows 7 in stock.",
            "It told me it was sold out, but it is available.",
            "Wrong stock information for the green one.",
            "Staff at the store say it is in stock.",
        ],
        ["kb-pickup", "kb-colours", "kb-size-guide"],
    ),
]
