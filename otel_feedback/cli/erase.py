"""`otel-feedback erase`."""

from typing import Annotated

from typer import Option

from otel_feedback.cli.connection import DEFAULT_URL, CaFile, Json, Key, Url, print_json, printable

_TIMEOUT_S = 24 * 3600  # every stored trace is looked at


def erase(
    user: Annotated[str, Option(help="The person's id, as in user.id and feedbackUserId.", metavar="ID")],
    organization: Annotated[str | None, Option(help="Only within this organization.", metavar="ID")] = None,
    as_json: Json = False,
    url: Url = DEFAULT_URL,
    key: Key = None,
    ca_file: CaFile = None,
) -> None:
    """Erase a person: their feedback, their traces, and the feedback on those. This cannot be undone."""
    from otel_feedback.client.clients import FeedbackClient
    from otel_feedback.model.erasure import EraseRequest, Receipt

    with FeedbackClient(url, key, ca_file=ca_file, timeout_s=_TIMEOUT_S) as client:
        receipt = client.request("POST", "/erase", body=EraseRequest(user, organization), kind=Receipt, retry=True)
    if as_json:
        print_json(receipt)
        return
    within = f" in {printable(organization)}" if organization else ""
    print(f"Erased     {printable(user)}{within}")
    print(f"At         {printable(receipt.erased_at)}")
    print(f"Feedback   {receipt.feedback_deleted}")
    print(f"Traces     {receipt.traces_deleted}")
    if receipt.destinations:
        print(f"Copies     may remain at {printable(', '.join(receipt.destinations))}; erase them there too")
    else:
        print("Copies     none: no exporter has sent any of this feedback")
