"""A real nginx on loopback that limits the rate of requests, and logs what it answered."""

import subprocess
import tempfile
from pathlib import Path

from tests.support.programs import free_port, is_listening, wait_until

_CONFIGURATION = """
daemon off;
master_process off;
pid nginx.pid;
error_log error.log crit;
events {{}}
http {{
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    log_format answers '$msec $status $request_uri';
    access_log access.log answers;
    limit_req_zone $binary_remote_addr zone=clients:1m rate={rate}r/s;
    server {{
        listen 127.0.0.1:{port};
        root .;
        default_type text/html;
        location = /robots.txt {{ return 404; }}
        location / {{
            limit_req zone=clients {burst};
            limit_req_status {status};
            try_files /page.html =404;
        }}
    }}
}}
"""


class Nginx:
    def __init__(self, rate, burst, status=429):
        self._port = free_port()
        self._text = _CONFIGURATION.format(
            rate=rate,
            burst=f"burst={burst} nodelay" if burst else "",
            status=status,
            port=self._port,
        )

    def urls(self, count):
        return [f"http://127.0.0.1:{self._port}/p{number}" for number in range(count)]

    @property
    def answers(self):
        """Return the time and status of each answer to a request for a page."""
        lines = map(str.split, Path(self._folder.name, "access.log").read_text().splitlines())
        return [(float(at), int(status)) for at, status, path in lines if path.startswith("/p")]

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory()
        folder = Path(self._folder.name)
        (folder / "page.html").write_text("<html><body>page</body></html>")
        (folder / "nginx.conf").write_text(self._text)
        self._process = subprocess.Popen(
            ["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
        )
        wait_until(lambda: is_listening(self._port) or self._process.poll() is not None)
        assert self._process.poll() is None, "nginx did not start"
        return self

    def __exit__(self, *error):
        self._process.kill()
        self._process.wait()
        self._folder.cleanup()
