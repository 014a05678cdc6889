import io
import json
from datetime import UTC
from pathlib import Path

import pytest

from otel_feedback.cli.importing.command import reading_of
from otel_feedback.cli.importing.files import read_rows
from otel_feedback.errors import InvalidInput
from tests.support import wire
from tests.support.waiting import eventually

REPORTS = Path(__file__).parents[1] / "data" / "reports"


def read(text, columns=(), feedback_type=None, values=(), order=None):
    """The fields of each record, or its error's message."""
    reading = reading_of(columns, (), feedback_type, values, order, "UTC")
    items = (item for _, item in read_rows(io.StringIO(text, newline=""), "", reading))
    return [str(item) if isinstance(item, InvalidInput) else item.fields for item in items]


def dataset(api):
    return list(map(json.loads, api.http.get("/export?format=dataset").text.splitlines()))


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        (
            "langfuse-scores-csv.csv",
            {
                "lf-1": {
                    "feedbackType": "user-feedback",
                    "value": 0,
                    "label": "False",
                    "comment": "Wrong city",
                    "traceId": "0cc175b9c0f1b6a831c399e269772661",
                    "userId": "u-7",
                    "feedbackUserId": None,
                },
                "lf-2": {"feedbackType": "tone", "value": "rude", "metadata": {"traceName": "chat"}},
            },
        ),
        (
            "open-webui-export.json",
            {
                "ow-1": {
                    "value": -1,
                    "comment": "Wrong city",
                    "model": "model-a",
                    "messageId": "m-1",
                    "feedbackUserId": "u-7",
                    "threadId": "c-1",
                    "tags": ["not_factually_correct"],
                    "timestamp": "2026-12-01T10:00:00.000Z",
                }
            },
        ),
        ("collector-file-export.jsonl", {"file-1": {"value": 1}, "file-2": {"value": -1}}),
    ],
)
def test_other_tools_files_import_as_they_are(cli, api, name, wanted):
    assert cli.json("import", REPORTS / name) == [{"changed": len(wanted), "unchanged": 0, "rejected": 0}]
    assert {key: {field: api.get(key)[field] for field in fields} for key, fields in wanted.items()} == wanted
    assert cli.json("import", REPORTS / name) == [{"changed": 0, "unchanged": len(wanted), "rejected": 0}]


@pytest.mark.parametrize("indent", [None, 2])
def test_langfuses_pages_keep_every_field(indent):
    common = {"name": "n", "timestamp": "2026-12-01T10:00:00Z", "projectId": "p"}
    scores = [
        {"dataType": "BOOLEAN", "value": False, "authorUserId": "ann", "subject": {"kind": "session", "id": "s"}},
        {"dataType": "TEXT", "value": "5", "subject": {"kind": "observation", "id": "o", "traceId": "t"}},
        {"dataType": "CORRECTION", "value": "Paris", "metadata": {"projectId": "own"}},
        {"dataType": "CATEGORICAL", "value": 2, "stringValue": "kind", "source": "EVAL", "trace": {"userId": "u"}},
        {"dataType": "NUMERIC", "value": 1, "subject": "odd"},
    ]
    page = {"data": [common | {"id": str(n)} | score for n, score in enumerate(scores)], "meta": {"cursor": "c"}}
    flag, text, correction, category, odd, *again = read(json.dumps(page, indent=indent) * 2)
    assert len(again) == 5
    assert (repr(flag["value"]), flag["feedbackUserId"], flag["sessionId"]) == ("0", "ann", "s")
    assert (text["value"], text["traceId"], text["spanId"], text["metadata"]) == ("5", "t", "o", {"projectId": "p"})
    assert correction["feedbackType"] == "correction"
    assert correction["metadata"] == {"projectId": "own", "imported.projectId": "p"}
    assert (category["value"], category["metadata"]["value"]) == ("kind", 2)
    assert (category["feedbackSource"], category["userId"]) == ("evaluator", "u")
    assert "shape" in odd


def test_an_open_webui_snapshot_gives_the_rated_branch(cli, api):
    [feedback] = json.loads((REPORTS / "open-webui-export.json").read_text())
    messages = {
        "q-0": {"role": "user", "content": "Hi", "parentId": None},
        "m-0": {"role": "assistant", "content": "Hello", "parentId": "q-0"},
        "q-1": {"role": "user", "content": "Capital?", "parentId": "m-0"},
        "m-1": {"role": "assistant", "content": "Lyon", "parentId": "q-1"},
        "m-2": {"role": "assistant", "content": "Paris", "parentId": "q-1"},
    }
    feedback["snapshot"] = {"chat": {"chat": {"history": {"messages": messages}}}}
    cli("import", "-", input=json.dumps([feedback]))
    [row] = dataset(api)
    assert [message["text"] for message in row["messages"]] == ["Hi", "Hello", "Capital?", "Lyon"]


def test_a_collectors_file_brings_its_traces_and_says_what_is_left_out(cli, api):
    agent = [{"key": "gen_ai.agent.name", "value": {"stringValue": "support"}}]
    span = {"traceId": "b903ba573ebc99129c88c0027cb9b5fc", "spanId": "ab" * 8, "name": "run", "attributes": agent}
    asked = {"traceId": span["traceId"], "spanId": span["spanId"], "eventName": "gen_ai.user.message"}
    asked["body"] = {"kvlistValue": {"values": [{"key": "content", "value": {"stringValue": "Capital?"}}]}}
    more = [
        {"resourceSpans": [{"scopeSpans": [{"spans": [span | {"startTimeUnixNano": "5"}, span | {"traceId": "x"}]}]}]},
        {"resourceLogs": [{"scopeLogs": [{"logRecords": [{"body": {"stringValue": "started"}}, asked]}]}]},
    ]
    text = (REPORTS / "collector-file-export.jsonl").read_text() + "\n".join(map(json.dumps, more))
    done = cli("import", "-", input=text, status=1)
    assert done.stdout == "2 imported, 0 unchanged, 1 rejected, and 1 span\n"
    assert done.stderr.startswith("line 3: spans:")
    assert "only GenAI messages are kept: 2." in done.stderr
    assert [(row["entityName"], row["input"]) for row in dataset(api)] == [("support", "Capital?")] * 2


def test_a_sheets_questions_and_answers_reach_datasets_and_go_with_their_person(cli, api):
    command = "import", REPORTS / "spreadsheet.csv", "--timezone", "America/New_York"
    preview = cli(*command, "--dry-run")
    assert "How long do refunds take?" in preview.stdout
    assert "'Agent' is read as metadata.Agent." in preview.stderr
    assert api.total() == 0

    assert cli(*command).stdout == "2 imported, 0 unchanged, 0 rejected, and 2 spans\n"
    ann = next(row for row in dataset(api) if row["userId"] == "ann@example.com")
    assert [ann[name] for name in ("input", "output", "feedbackType", "value", "comment", "timestamp", "metadata")] == [
        *("How long do refunds take?", "30 days", "thumbs", -1, "It's 14, not 30", "2026-03-14T13:12:00.000Z"),
        {"Agent": "support"},
    ]
    assert (ann["linkStatus"], ann["durationMs"]) == ("linked", None)
    cli("erase", "--user", "ann@example.com")
    eventually(lambda: api.total() == 1)
    assert cli(*command).stdout == "0 imported, 2 unchanged, 0 rejected\n"
    assert api.http.get(f"/traces/{ann['traceId']}").status_code == 404


def test_a_sheets_text_never_joins_a_stored_trace(cli, api):
    api.send("traces", wire.traces(*wire.agent_run()))
    sheet = f"Trace ID,Q,A,Verdict,Better\n{wire.TRACE},Hi,Ho,fine,\n{'c' * 32},Capital?,Lyon,awful,Paris\n"
    sheet += f"{'c' * 32},Thanks,Welcome,up,\n"
    columns = [f"--column={pair}" for pair in ("Q=question", "A=answer", "Verdict=value", "Better=correction")]
    done = cli("import", "-", *columns, "--type", "thumbs", "--value", "awful=-1", input=sheet)
    assert "stay text, outside any mean: 'fine' (1)" in done.stderr
    assert {row["value"]: (row["output"], row["correction"]) for row in dataset(api)} == {
        "fine": (None, None),
        1: ("Welcome", None),
        -1: ("Lyon", "Paris"),
        "Paris": ("Lyon", "Paris"),
    }


@pytest.mark.parametrize(
    ("cell", "order", "wanted"),
    [
        ("03/14/2026 09:12", None, "2026-03-14T09:12"),
        ("14.03.26 9:12:00 PM", None, "2026-03-14T21:12"),
        ("3/4/26", "dmy", "2026-04-03T00:00"),
        ("3/4/26", "mdy", "2026-03-04T00:00"),
        ("2026/3/4 9:12", "dmy", "2026-03-04T09:12"),
        ("14-Mar-26", None, "2026-03-14T00:00"),
        ("March 14, 2026 09:12 GMT+2", None, "2026-03-14T07:12"),
        ("2026-03-14 09:12:00 UTC", None, "2026-03-14T09:12"),
        ("46095,5", None, "2026-03-14T12:00"),
        ("1796119200000", None, "2026-12-01T10:00"),
        ("4 3 2026", "dmy", "2026-03-04T00:00"),
        ("4 3 2026", None, "--date-order"),
        ("3/4/26", None, "--date-order"),
        ("Wed 3/4/26", None, "--date-order"),
        ("14/03/2026", "mdy", "order mdy"),
        ("14 March", None, "not a whole date"),
        ("2026-03-14 09:12 CST", None, "write an offset"),
    ],
)
def test_dates_are_read_as_saved_and_never_guessed(cell, order, wanted):
    [found] = read(f"Date;Rating\n{cell};4\n", order=order)
    assert wanted in (found if isinstance(found, str) else found["timestamp"].astimezone(UTC).isoformat())


def test_values_are_read_as_typed():
    cells = ["👍🏽", "👎️", " Thumbs Down ", "no", "4,5", "Meh", "1", "-1", "'5", "unsure", ""]
    sheet = "Survey, March\n\nid;Thumbs;;Time;Date\n" + "".join(f"a;{cell};x;9:12;2026-03-14\n" for cell in cells)
    found = read(sheet, values=["meh=0", "-1=-2"])
    assert [fields["value"] for fields in found] == [1, -1, -1, -1, 4.5, 0, 1, -2, "5", "unsure"]
    assert (found[0]["timestamp"].hour, found[0]["metadata"]) == (9, {"column 3": "x"})
    assert "plain number" in read('id,rating\na,"4,5"\n')[0]
    assert "thousands" in read("id;rating;input tokens\na;4;1.250\n")[0]


def test_sheets_that_number_their_rows_alike_are_both_kept(cli, api):
    for month in 3, 4:
        sheet = f"ID,Date,Rating\n1,2026-0{month}-01,4\n2,2026-0{month}-02,5\nTotal,,9\n"
        done = cli("import", "-", "--timezone", "UTC", input=sheet)
        assert "totals or averages: 1" in done.stderr
    assert sorted((each["metadata"]["ID"], each["value"]) for each in api.list()) == [("1", 4)] * 2 + [("2", 5)] * 2
    assert read(sheet, ["ID=feedbackId"])[0]["feedbackId"] == "1"
    assert read("id,type,value,timestamp\n1,rating,4,2026-03-01\n")[0]["feedbackId"] == "1"


def test_a_second_row_under_one_id_is_reported(cli, api):
    done = cli("import", "-", input="ID,Rating\nT-1,4\nT-1,4\nT-1,2\n", status=1)
    assert "line 4: an earlier, different row has the id 'T-1'" in done.stderr
    assert "1 imported, 1 unchanged, 1 rejected" in done.stdout


def test_a_time_column_of_durations_does_not_move_the_date():
    found = read("Date,Time,Rating\n" + "".join(f"2026-03-14,{time},4\n" for time in ("12", "2.1s", "9 pm", "9h30")))
    assert [(f"{fields['timestamp']:%H:%M}", fields.get("metadata")) for fields in found] == [
        ("00:00", {"Time": "12"}),
        ("00:00", {"Time": "2.1s"}),
        ("21:00", None),
        ("09:30", None),
    ]


def test_other_tools_values_can_be_given_meanings():
    [score] = read("id,name,dataType,value,stringValue\na,thumbs,CATEGORICAL,0,down\n", values=["down=-1"])
    [rating] = read((REPORTS / "open-webui-export.json").read_text(), values=["-1=0"])
    assert (score["value"], rating["value"]) == (-1, 0)


def test_unknown_keys_of_json_become_metadata():
    [exact] = read('{"feedbackType": "a", "value": "down", "plan": {"id": 1}}')
    assert exact == {"feedbackType": "a", "value": "down", "metadata": {"plan": {"id": 1}}}
    [loose] = read('[{"id": 7, "verdict": "down"}]', ["verdict=value"], "thumbs")
    assert loose == {"feedbackId": "7", "feedbackType": "thumbs", "value": -1}


def test_csv_from_before_inner_escapes_keeps_its_apostrophes():
    [fields] = read('"feedbackId","feedbackType","value","comment","linkStatus"\n"a","t","up","\'=1\n\'=2","none"\n')
    assert (fields["value"], fields["comment"]) == ("up", "=1\n'=2")


@pytest.mark.parametrize(
    ("text", "columns", "wanted"),
    [
        ("When,Verdict\n", [], "one of When, Verdict with --column"),
        ("id,value\n", [], "type"),
        ("id,rating\n", ["Reply=answer"], "no column 'Reply'"),
        ("id,rating\n", ["rating=colour"], "no field"),
        ("PK\x03\x04", [], "save it as CSV"),
    ],
)
def test_a_file_that_needs_an_option_says_which(text, columns, wanted):
    with pytest.raises(InvalidInput, match=wanted):
        read(text, columns)
