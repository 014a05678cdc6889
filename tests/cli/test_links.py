from tests.support import wire
from tests.support.cli import Cli


def test_list_and_tail_link_to_the_tracing_tool(start_server):
    api = start_server(config={"trace_url": "https://jaeger.example/trace/{traceId}?uiFind={spanId}"}).api()
    api.create(feedbackId="traced", traceId=wire.TRACE, spanId=wire.LLM_SPAN, timestamp="2026-01-02T00:00:00Z")
    api.create(feedbackId="bare", timestamp="2026-01-01T00:00:00Z")
    cli, link = Cli(api), f"https://jaeger.example/trace/{wire.TRACE}?uiFind={wire.LLM_SPAN}"
    _, traced, bare = cli("list").stdout.splitlines()
    assert (traced.split()[-1], bare.split()[-1]) == (link, "needs-review")
    with cli.start("tail", "--after", "0") as process:
        first = process.stdout.readline().decode()
        process.kill()
    assert first.split()[-1] == link
