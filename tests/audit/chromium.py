"""Drives a real Chromium through its DevTools pipe. It can reach nothing but local files."""

import base64
import json
import subprocess

from ..support.browser import CHROMIUM, LOOPBACK_ONLY

_OPTIONS = (
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--no-first-run",
    *LOOPBACK_ONLY,
    "--remote-debugging-pipe",
)


class Chromium:
    def __init__(self, profile):
        # It reads commands from descriptor 3, and answers on 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", CHROMIUM, *_OPTIONS]
        self._process = subprocess.Popen(
            [*command, f"--user-data-dir={profile}"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._session, self._count, self._buffer, self._events = {}, 0, b"", []
        page = self._call("Target.createTarget", url="about:blank")
        self._session = self._call("Target.attachToTarget", **page, flatten=True)
        self._call("Page.enable")
        self._call("Network.enable")

    def open(self, path, width, media="screen"):
        """Return every URL that loading the file asked for."""
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self._call("Emulation.setDeviceMetricsOverride", **size)
        self._call("Emulation.setEmulatedMedia", media=media)
        self._events.clear()
        self._call("Page.navigate", url=path.as_uri())
        while not any(each["method"] == "Page.loadEventFired" for each in self._events):
            self._receive()
        asked = (each for each in self._events if each["method"] == "Network.requestWillBeSent")
        return [each["params"]["request"]["url"] for each in asked]

    def evaluate(self, expression):
        answer = self._call("Runtime.evaluate", expression=expression, returnByValue=True)
        return answer["result"]["value"]

    def screenshot(self, height=None):
        width, whole = self.evaluate("[innerWidth, document.documentElement.scrollHeight]")
        clip = {"x": 0, "y": 0, "width": width, "height": height or whole, "scale": 1}
        picture = self._call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        return base64.b64decode(picture["data"])

    def pdf(self):
        self._call("Emulation.setEmulatedMedia", media="print")
        return base64.b64decode(self._call("Page.printToPDF")["data"])

    def close(self):
        # Chromium ends when its pipe does.
        self._process.communicate(timeout=60)

    def _call(self, method, **params):
        self._count += 1
        message = {"id": self._count, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while (answer := self._receive()).get("id") != self._count:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def _receive(self):
        while b"\0" not in self._buffer:
            data = self._process.stdout.read1()
            assert data, "Chromium has gone"
            self._buffer += data
        text, _, self._buffer = self._buffer.partition(b"\0")
        message = json.loads(text)
        if "method" in message:
            self._events.append(message)
        return message
