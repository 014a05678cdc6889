"""Writes the fixtures of a release, by running that release's server. They are never made again.

python -m tests.release.make_fixtures PATH_OF_THE_RELEASES_CHECKOUT
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from tests.release import scenario
from tests.support.clickhouse import ONE_SERVER, ClickHouse
from tests.support.otlp_receiver import HttpReceiver
from tests.support.server import Server
from tests.support.waiting import eventually


def fill(server, receiver):
    """Leaves the exporter in mid-feed. Returns what the release shows."""
    api = server.start().api()

    def status():
        return api.call("GET", "/exporters")["exporters"][0]

    api.send("traces", scenario.SPANS)
    api.send("logs", scenario.DELIVERED)
    api.call("PATCH", "/feedback/linked/review-status", {"reviewStatus": "reviewed"})
    eventually(lambda: status()["delivered"] >= 6 and not status()["backlog"])
    receiver.script.append(receiver.INVALID)
    api.send("logs", scenario.PARKED)
    eventually(lambda: status()["parked"])
    cursor = api.call("GET", "/feedback")["deltaCursor"]
    receiver.stop()
    api.send("logs", scenario.UNDELIVERED)
    eventually(lambda: status()["state"] == "retrying")
    shown = {"cursor": cursor, "records": sorted(api.list(), key=lambda record: record["feedbackId"])}
    server.stop()
    return shown


def main(checkout):
    env = os.environ | {"PYTHONPATH": checkout, "PYTHONSAFEPATH": "1"}
    scenario.DATA.mkdir()
    with tempfile.TemporaryDirectory() as folder:
        clickhouse, shown = ClickHouse(Path(folder, "chdb")), {}
        url = clickhouse.new_url(**ONE_SERVER)
        for store, store_url in ("embedded", None), ("clickhouse", url):
            receiver = HttpReceiver()
            shown[store] = fill(Server(Path(folder, store), store_url, scenario.config(receiver), env=env), receiver)
        shutil.make_archive(str(scenario.DATA / "embedded"), "zip", Path(folder, "embedded", "data"))
        scenario.dump(url, scenario.DATA / "clickhouse.zip")
        clickhouse.close()
    (scenario.DATA / "shown.json").write_text(json.dumps(shown, indent=1) + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
