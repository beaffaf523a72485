"""The system's Firefox, driven through Marionette, the form of WebDriver that it has built in.

Playwright drives only its own build, and Debian has no geckodriver.
"""

import json
import shutil
import socket
import subprocess
from contextlib import contextmanager

from tests.support.processes import wait_until

# With no names resolved, it reaches none of its maker's hosts.
_PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True, "network.proxy.type": 0}


def find_firefox():
    return shutil.which("firefox-esr") or shutil.which("firefox")


class Firefox:
    """Elements are named by XPath, and waited for."""

    def __init__(self, stream, patience_ms):
        self._stream = stream
        self._read()  # Its greeting.
        self.ask("NewSession")
        self.ask("SetTimeouts", implicit=patience_ms)

    def _read(self):
        length = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(length)))

    def ask(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%b" % (len(message), message))
        self._stream.flush()
        *_, error, answer = self._read()
        assert error is None, error["message"]
        return answer

    def find(self, path):
        (element,) = self.ask("FindElement", using="xpath", value=path)["value"].values()
        return element

    def click(self, path):
        self.ask("ElementClick", id=self.find(path))

    def type(self, path, text):
        self.ask("ElementSendKeys", id=self.find(path), text=text)


@contextmanager
def firefox(profile, patience_ms):
    lines = (f'user_pref("{name}", {json.dumps(value)});' for name, value in _PREFERENCES.items())
    (profile / "user.js").write_text("\n".join(lines))
    command = [find_firefox(), "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(command) as process:
        try:
            file = profile / "MarionetteActivePort"
            port = int(wait_until(lambda: file.exists() and file.read_text(), "Firefox"))
            with (
                socket.create_connection(("127.0.0.1", port)) as link,
                link.makefile("rwb") as stream,
            ):
                yield Firefox(stream, patience_ms)
        finally:
            process.terminate()
