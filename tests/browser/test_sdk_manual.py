from tests.support.docs import code_blocks, run_example


def test_the_sdk_pages_examples_run_and_store_what_they_say(server):
    for code in code_blocks("docs/sdk.md", "python"):
        run_example(code, "python", server)
    rating, vote = sorted(server.api().list(), key=lambda record: record["feedbackType"])
    assert (rating["value"], rating["sessionId"], rating["messageId"]) == (5, "s-1", "msg-41")
    assert (vote["value"], vote["traceId"]) == (-1, rating["traceId"])
