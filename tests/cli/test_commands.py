import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from scripts import generate_cli_reference
from tests.support import wire
from tests.support.cli import Cli
from tests.support.docs import code_blocks, run_example
from tests.support.tools import require

HOSTILE = "[bold]x[/bold] \x1b]0;title\x07 \x9b31m \u202e\nnext"


def fill(api, count):
    records = [{"feedbackType": "rating", "value": 1, "comment": "x" * 200}] * count
    api.call("POST", "/feedback/batch", {"feedback": records})


def test_add_reads_values_as_people_type_them(cli, api):
    key = cli("add", "thumbs", "-1", "--trace", "t", "--tag", "a", "--set", "metadata.plan=pro", "--set", "user_id=u")
    record = api.get(key.stdout.strip())
    assert [record[name] for name in ("value", "traceId", "tags", "metadata", "userId")] == [
        *(-1, "t", ["a"], {"plan": "pro"}, "u")
    ]
    assert api.get(cli.json("add", "code", "5", "--text")[0]["feedbackId"])["value"] == "5"
    assert "no such option: --coment" in cli("add", "rating", "--coment", status=1).stderr


def test_list_filters_and_says_when_more_match(cli, api):
    api.create(feedbackId="old", timestamp="2020-01-01T00:00:00Z", model="m")
    api.create(feedbackId="low", value=1, comment="Too slow", metadata={"plan": "pro"})

    def ids(*options):
        return [record["feedbackId"] for record in cli.json("list", *options)]

    assert ids("--since", "7d", "--max", "2", "--search", "SLOW", "--where", "metadata.plan=pro") == ["low"]
    assert ids("--until", "2021-01-01", "--where", "model=m", "--type", "rating", "--type", "thumbs") == ["old"]
    done = cli("list", "-n", "1")
    assert ("Too slow" in done.stdout, "old" in done.stdout, "all 2" in done.stderr) == (True, False, True)


@pytest.mark.parametrize("command", [["list"], ["list", "--json"], ["export", "--format", "csv"], ["stats"]])
def test_users_text_never_drives_the_terminal(cli, api, command):
    api.create(feedbackType="\x1b[2J", comment=HOSTILE)
    cli.env["COLUMNS"] = "300"
    ours, theirs = pty.openpty()
    with cli.start(*command, stdout=theirs):
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # how Linux reports the end
            while piece := os.read(ours, 65536):
                shown += piece
    os.close(ours)
    assert not set(shown.decode()) & set("\x1b\x07\x9b\u202e")
    assert ("[2J" if command == ["stats"] else "[bold]x[/bold]") in shown.decode()


def test_json_output_keeps_text_exactly(cli, api):
    api.create(comment=HOSTILE)
    assert cli.json("list") == api.list()


@pytest.mark.parametrize("command", [["list", "-n", "0", "--json"], ["export"]])
def test_a_closed_pipe_ends_quietly(cli, api, command):
    fill(api, 500)
    with cli.start(*command) as process:
        assert process.stdout.readline().startswith(b"{")
        process.stdout.close()
        assert process.stderr.read() == b""


def test_tail_prints_each_change_at_once_and_stops_on_interrupt(cli, api):
    api.create(feedbackId="earlier")
    with cli.start("tail", "--json", "--type", "rating") as process:
        try:
            assert b"Watching" in process.stderr.readline()
            api.create(feedbackType="other")
            api.create(feedbackId="a")
            assert json.loads(process.stdout.readline())["feedbackId"] == "a"
            cli("delete", "-", input="a\n")
            assert json.loads(process.stdout.readline())["deleted"] is True
        finally:
            process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.stderr.read()


def test_delete_keeps_to_its_scope(cli, api):
    api.create(feedbackId="ours", organizationId="acme", traceId="t")
    api.create(feedbackId="theirs", traceId="t")
    cli("delete", "ours", "theirs", "--organization", "")
    assert api.total() == 2
    cli("delete", "--traces", "t", "--organization", "acme")
    assert [record["feedbackId"] for record in api.list()] == ["theirs"]


def test_stats(cli, api):
    for value, model in (1, "a"), (2, "a"), (6, "b"), ("bad", "b"):
        api.create(value=value, model=model)

    def rows(*options):
        return [line.split() for line in cli("stats", *options).stdout.splitlines()[1:]]

    assert rows()[0][:4] == ["rating", "4", "3", "3"]
    assert rows("rating", "--by", "model", "--agg", "sum") == [["b", "6", "1"], ["a", "3", "2"]]
    assert rows("--type", "rating", "--by", "label") == [["bad", "1", "1"]]
    assert rows("rating", "--compare", "week", "--agg", "max") == [["rating", "6", "3", "-", "-"]]
    assert rows("rating", "--percentile", "100")[-1][1] == "6"
    assert sum(p["count"] for p in cli.json("stats", "rating", "--every", "1h")[0]["series"][0]["points"]) == 3


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["list", "--since", "yesterday"], "--since: expected an age such as 7d"),
        (["list", "--where", "colour=red"], "colour: unknown filter"),
        (["list", "--key", "wrong"], "known key"),
        (["stats", "--by", "model"], "name a feedback type"),
        (["import", "missing.jsonl"], "error: missing.jsonl: No such file"),
    ],
)
def test_a_mistake_gets_a_message_and_a_failing_status(cli, args, message):
    assert message in cli(*args, status=1).stderr


def test_rehydrate_applies_a_new_mapping_to_stored_feedback(server):
    api, cli = server.api(), Cli(server.api())
    api.send("traces", wire.traces(*wire.agent_run(attributes={"app.customer": "acme"})))
    records = [{"feedbackType": "rating", "value": 1, "traceId": wire.TRACE}] * 700
    api.call("POST", "/feedback/batch", {"feedback": [*records, records[0] | {"organizationId": "sent"}]})
    server.stop()
    assert "is the server running?" in cli("rehydrate", status=1).stderr
    server.config = {"attributes": {"organizationId": "app.customer"}}
    api = server.start().api()
    assert cli.json("rehydrate") == [{"changed": 700}]
    assert (api.total(organizationId="acme"), api.total(organizationId="sent")) == (700, 1)
    assert cli.json("rehydrate") == [{"changed": 0}]


def test_the_command_list_loads_no_heavy_library():
    code = "import sys, otel_feedback.cli.app; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"httpx", "grpc", "duckdb", "apsw", "starlette", "numpy", "opentelemetry.sdk", "rich.console"}


def test_the_reference_is_current():
    page = generate_cli_reference.PAGE.read_text()
    assert page == generate_cli_reference.updated(page), "run scripts/generate_cli_reference.py"


def test_the_manuals_first_example_runs(cli, api, tmp_path):
    env = cli.env | {"PATH": os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]}  # noqa: PTH120
    printed = run_example(code_blocks("docs/cli.md", "sh")[0], "sh", api.server, env=env, cwd=tmp_path)
    assert "Wrong city" in printed
    assert "0 imported, 1 unchanged" in printed


def test_a_private_certificate_is_trusted_only_when_named(start_server, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert]
    subprocess.run([require("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject], check=True)
    cli = Cli(start_server(config={"tls": {"cert_file": str(cert), "key_file": str(key)}}).api())
    assert "is not trusted" in cli("list", status=1).stderr
    assert "No feedback" in cli("list", "--ca-file", cert).stderr
