import re
import shutil
import subprocess
import sysconfig
from typing import get_args

from otel_feedback.model.record import FIELDS, LIST_FIELDS, TEXT_FIELDS, LinkStatus, ReviewStatus
from otel_feedback.model.requests import ContextMode
from otel_feedback.v1 import feedback_pb2 as pb
from otel_feedback.v1 import feedback_pb2_grpc
from scripts.generate_grpc import generate
from tests.support.tools import ROOT, require

GENERATED = "otel_feedback/v1/feedback_pb2*"


def test_the_message_has_the_records_fields():
    fields = pb.Feedback.DESCRIPTOR.fields_by_name
    assert set(fields) - {"number_value", "text_value"} == set(FIELDS) - {"value", "source"}
    assert {name for name, f in fields.items() if f.type in (f.TYPE_STRING, f.TYPE_ENUM)} == {
        *(*TEXT_FIELDS, *LIST_FIELDS, "revision", "text_value")
    }


def test_the_enums_have_the_records_values():
    for enum, texts in (pb.ReviewStatus, ReviewStatus), (pb.LinkStatus, LinkStatus), (pb.ContextMode, ContextMode):
        assert [name.split("_", 2)[2].lower().replace("_", "-") for name in enum.keys()[1:]] == list(get_args(texts))


def test_buf_finds_no_fault():
    buf = shutil.which("buf", path=sysconfig.get_path("scripts")) or require("buf")
    for check in ["lint"], ["format", "--diff", "--exit-code"]:
        done = subprocess.run([buf, *check], cwd=ROOT / "proto", capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def test_the_generated_code_is_current(tmp_path):
    generate(tmp_path)
    fresh, kept = ({path.name: path.read_text() for path in root.glob(GENERATED)} for root in (tmp_path, ROOT))
    assert len(fresh) == 4
    assert fresh == kept, "run scripts/generate_grpc.py"


def test_the_declared_runtimes_are_those_that_the_generated_code_demands():
    protobuf = re.search(r"Protobuf Python Version: (\S+)", (ROOT / "otel_feedback/v1/feedback_pb2.py").read_text())[1]
    declared = (ROOT / "pyproject.toml").read_text()
    assert f'"protobuf>={protobuf}"' in declared
    assert f'"grpcio>={feedback_pb2_grpc.GRPC_GENERATED_VERSION}"' in declared
