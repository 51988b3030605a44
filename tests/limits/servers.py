"""Real servers on loopback that push back, each with its own log of what it responded."""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support.programs import ROOT, free_port, is_listening, wait_until

from .shop import PAGE

_NGINX = """
daemon off;
master_process off;
pid nginx.pid;
error_log error.log crit;
events {{}}
http {{
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    log_format responses '$msec $status $request_uri';
    access_log access.log responses;
    {zone}
    server {{
        listen 127.0.0.1:{port};
        root .;
        default_type text/html;
        location = /robots.txt {{ return 404; }}
        location / {{ {location} }}
    }}
}}
"""
# The rule of HAProxy's manual, in which denied requests count towards the rate too.
_HAPROXY = """
global
    log stdout format raw local0
defaults
    mode http
    log global
    log-format "%Ts.%ms %ST %HP"
    timeout client 1m
    timeout connect 1m
    timeout server 1m
frontend shop
    bind 127.0.0.1:{port}
    stick-table type ip size 1k expire 1m store http_req_rate({seconds}s)
    http-request return status 404 if {{ path /robots.txt }}
    http-request track-sc0 src
    http-request deny if {{ sc_http_req_rate(0) gt {count} }}
    http-request return status 200 content-type text/html string "<html><body>page</body></html>"
"""


class LoggedResponse(NamedTuple):
    at: float
    status: int
    path: str


class Server:
    """A site whose pages are /p0, /p1 and so on."""

    def __init__(self, folder, stack):
        self.port, self.folder, self._stack = free_port(), folder, stack

    def urls(self, count):
        return [f"http://127.0.0.1:{self.port}/p{number}" for number in range(count)]

    @property
    def responses(self):
        lines = map(str.split, (self.folder / "access.log").read_text().splitlines())
        rows = (each for each in lines if len(each) == 3 and each[2].startswith("/p"))
        return [LoggedResponse(float(at), int(status), path) for at, status, path in rows]

    def start(self, command, port, **options):
        # In a group of its own, so that gunicorn's workers end with it.
        process = subprocess.Popen(command, cwd=self.folder, start_new_session=True, **options)
        self._stack.enter_context(process)
        self._stack.callback(os.killpg, process.pid, signal.SIGKILL)
        wait_until(lambda: is_listening(port) or process.poll() is not None)
        assert process.poll() is None, f"{command} did not start"

    def start_nginx(self, location, zone=""):
        text = _NGINX.format(port=self.port, location=location, zone=zone)
        (self.folder / "nginx.conf").write_text(text)
        self.start(["nginx", "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"], self.port)

    def start_gunicorn(self, application, port, *options):
        options = *options, "--preload", "--bind", f"127.0.0.1:{port}", "--pythonpath", ROOT
        command = [sys.executable, "-m", "gunicorn", *options, f"tests.limits.shop:{application}"]
        # It keeps a control socket in the home folder.
        self.start(command, port, stderr=subprocess.DEVNULL, env=os.environ | {"HOME": self.folder})


@contextmanager
def _server():
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        yield Server(Path(folder), stack)


@contextmanager
def nginx(rate, burst, status=429):
    """`limit_req`, with so many requests a second."""
    with _server() as server:
        (server.folder / "page.html").write_bytes(PAGE)
        bursts = f"burst={burst} nodelay" if burst else ""
        server.start_nginx(
            f"limit_req zone=all {bursts}; limit_req_status {status}; try_files /page.html =404;",
            f"limit_req_zone $binary_remote_addr zone=all:1m rate={rate}r/s;",
        )
        yield server


@contextmanager
def haproxy(count, seconds):
    """`http-request deny`, which is a 403, beyond so many requests in a sliding window."""
    with _server() as server, (server.folder / "access.log").open("w") as log:
        text = _HAPROXY.format(port=server.port, count=count, seconds=seconds)
        (server.folder / "haproxy.cfg").write_text(text)
        server.start(["haproxy", "-db", "-f", "haproxy.cfg"], server.port, stdout=log)
        yield server


@contextmanager
def django_ratelimit(count, seconds):
    """One process, as the counts are kept in its memory."""
    with _server() as server:
        server.start_gunicorn(f"rate_limited('{count}/{seconds}s')", server.port, "--threads=4")
        yield server


@contextmanager
def gunicorn_behind_nginx(workers, seconds_a_page, timeout):
    """nginx responds with a 504 to a request that has waited too long for a worker."""
    with _server() as server:
        port = free_port()
        server.start_gunicorn(f"slow({seconds_a_page})", port, f"--workers={workers}")
        wait = f"proxy_read_timeout {round(timeout * 1000)}ms;"
        server.start_nginx(f"proxy_pass http://127.0.0.1:{port}; {wait}")
        yield server
