import asyncio
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from otel_feedback import AsyncFeedbackClient, FeedbackClient
from otel_feedback.errors import ConfigError, InvalidInput
from otel_feedback.server.config import load_config
from otel_feedback.service.themes.config import ThemesConfig
from otel_feedback.service.themes.embedding import Model
from tests.insights.support import post
from tests.support.cli import Cli
from tests.support.waiting import eventually
from tests.themes.comments import SUBJECTS
from tests.themes.support import default_model, votes

pytestmark = pytest.mark.slow


def settled(client):
    return eventually(lambda: not (found := client.themes()).pending and found, 120)


def test_themes_by_every_way_in_and_erasure_down_to_the_disk(start_server):
    secret = "The link to zanzibar is broken"
    vector = default_model().embed([secret]).tobytes()
    server = start_server(config={"themes": {}})
    api = server.api()
    post(api, votes(SUBJECTS["links"] + SUBJECTS["refund"]) + votes([secret] * 4, feedbackUserId="ada"))
    with FeedbackClient(server.url) as client:
        links, refund = settled(client).themes
        assert (links.count, refund.count) == (16, 12)
        assert api.total(**links.filters) == 16
        assert f"--where theme={links.id}" in Cli(api)("themes").stdout
        assert [own["count"] for own in Cli(api).json("themes", "--where", f"theme={refund.id}")[0]["themes"]] == [12]

        async def ask():
            async with AsyncFeedbackClient(server.url) as other:
                return await other.themes(search="zanzibar")

        assert asyncio.run(ask()).themes[0].examples == [secret]

        def on_disk():
            return any(vector[:64] in file.read_bytes() for file in server.data.glob("feedback.sqlite*"))

        assert on_disk()
        api.call("POST", "/erase", {"userId": "ada"})
        assert "zanzibar" not in json.dumps(api.call("POST", "/feedback/themes", {}))
        eventually(lambda: not on_disk(), 90)

        old = api.list(**links.filters)[0]
        [rewritten] = votes(["I need a refund"], feedbackId=old["feedbackId"], timestamp=old["timestamp"])
        api.call("PUT", f"/feedback/{rewritten['feedbackId']}", {"feedback": rewritten})
        assert api.total(**links.filters) == 11
        assert {own.id: own.count for own in settled(client).themes} == {links.id: 11, refund.id: 13}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({}, "themes: {}"),
        ({"themes": {}}, r"pip install '\.\[themes\]'"),
        ({"themes": {"model": "."}}, "tokenizer.json"),
    ],
    ids=["off", "no extra", "no model"],
)
def test_without_themes_all_else_works_and_the_message_says_what_to_do(start_server, tmp_path, config, message):
    if "pip" in message:
        (tmp_path / "onnxruntime.py").write_text("raise ModuleNotFoundError(name='onnxruntime')")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    server = start_server(config=config, env=os.environ | {"PYTHONPATH": path})
    post(server.api(), votes(["slow"]))
    eventually(lambda: not config or "all but themes will work" in server.log, 90)
    with FeedbackClient(server.url) as client, pytest.raises(InvalidInput, match=message):
        client.themes()
    assert server.api().total() == 1


def test_a_bare_section_turns_themes_on(tmp_path):
    (file := tmp_path / "config.yaml").write_text("themes:\n  # model: /opt/models/mine\n")
    assert load_config(file).themes == ThemesConfig()


def test_start_up_imports_none_of_the_libraries():
    code = "import sys, otel_feedback.server.run, otel_feedback.cli.app; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "otel_feedback.service.themes.running" in loaded
    assert not {"onnxruntime", "tokenizers", "huggingface_hub", "scipy", "numpy"} & set(loaded)


def test_a_model_loads_from_a_folder(tmp_path):
    expected = default_model().embed(["Dead link"])
    for file in "tokenizer.json", "onnx/model_quantized.onnx":
        shutil.copy(hf_hub_download(ThemesConfig().model, file), tmp_path / Path(file).name)
    assert np.array_equal(Model(str(tmp_path)).embed(["Dead link"]), expected)
    (tmp_path / "model_quantized.onnx").write_text("half a download")
    with pytest.raises(ConfigError, match="not a sentence embedding model"):
        Model(str(tmp_path))
