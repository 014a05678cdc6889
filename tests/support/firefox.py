"""Firefox for tests, through its own Marionette protocol: Playwright drives only its patched build."""

import json
import socket
import subprocess

import pytest

from tests.support.tools import require
from tests.support.waiting import eventually

ENTER, ESCAPE = "\ue007", "\ue00c"
# No name resolves, so neither a page nor Firefox's own services reach past the test's servers.
PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True, "network.proxy.type": 0}


class Firefox:
    """Elements are named by a JavaScript expression, which can reach into shadow roots. Input is real."""

    def __init__(self, connection):
        self._stream = connection.makefile("rwb")
        self._receive()
        self.call("NewSession")

    def call(self, command, **parameters):
        message = json.dumps([0, 0, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert not error, error["message"]
        return result

    def _receive(self):
        length = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(length)))

    def goto(self, url):
        self.call("Navigate", url=url)

    def evaluate(self, expression):
        return self.call("ExecuteScript", script=f"return {expression}", args=[])["value"]

    def wait_for(self, expression):
        return eventually(lambda: self.evaluate(expression))

    def click(self, element):
        self.call("ElementClick", id=self._id(element))

    def type(self, element, text):
        self.call("ElementSendKeys", id=self._id(element), text=text)

    def _id(self, element):
        [reference] = self.wait_for(element).values()
        return reference


@pytest.fixture
def firefox(tmp_path_factory):
    program, profile = require("firefox-esr", "firefox"), tmp_path_factory.mktemp("firefox")
    lines = [f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in PREFERENCES.items()]
    (profile / "user.js").write_text("".join(lines))
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            port_file = profile / "MarionetteActivePort"
            port = int(eventually(lambda: port_file.exists() and port_file.read_text(), 120))
            with socket.create_connection(("127.0.0.1", port), timeout=120) as connection:
                yield Firefox(connection)
        finally:
            process.terminate()
