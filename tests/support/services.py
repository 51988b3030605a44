"""Stand-ins for Zyte API and Splash. They follow redirects themselves, as the real ones do."""

import json
import threading
from base64 import b64encode
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urljoin, urlsplit


def download(url, headers, follows=True):
    """Return the last URL, its response and its body."""
    while True:
        parts = urlsplit(url)
        assert parts.hostname.startswith("127.")
        connection = HTTPConnection(parts.hostname, parts.port)
        path = parts._replace(scheme="", netloc="", fragment="").geturl()
        connection.request("GET", path or "/", headers=headers)
        response = connection.getresponse()
        body = response.read()
        connection.close()
        if not (follows and (location := response.getheader("Location"))):
            return url, response, body
        url = urljoin(url, location)


def as_pairs(response):
    return [{"name": name, "value": value} for name, value in response.getheaders()]


def zyte_api(path, query):
    """https://docs.zyte.com/zyte-api/usage/reference.html"""
    assert path == "/extract"
    headers = {each["name"]: each["value"] for each in query.get("customHttpRequestHeaders", ())}
    url, response, body = download(query["url"], headers, query.get("followRedirect", True))
    offered = {
        "httpResponseBody": b64encode(body).decode(),
        "httpResponseHeaders": as_pairs(response),
        "browserHtml": f"<html><body>{body.decode()}</body></html>",
    }
    wanted = {name: value for name, value in offered.items() if query.get(name)}
    return 200, {"url": url, "statusCode": response.status, **wanted}


def splash(path, arguments):
    """https://splash.readthedocs.io/en/stable/api.html

    /execute acts as the script in scrapy-splash's README, which fails on an HTTP error unless
    the argument `tolerant` is given.
    """
    url, response, body = download(arguments["url"], arguments.get("headers", {}))
    page = {"url": url, "html": body.decode()}
    if path == "/render.html":
        return 200, body
    if path == "/render.json":
        return 200, {"requestedUrl": arguments["url"], "title": "", **page}
    if response.status >= 400 and not arguments.get("tolerant"):
        info = {"type": "LUA_ERROR", "error": f"http{response.status}"}
        return 400, {"error": 400, "type": "ScriptError", "info": info}
    return 200, {"http_status": response.status, "headers": as_pairs(response), **page}


@contextmanager
def serving(protocol):
    """Yield the service. It gives its `own_responses` (status, headers, JSON) to page requests."""
    service = SimpleNamespace(calls=[], own_responses=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            query = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            service.calls.append(query)
            if service.own_responses and not query["url"].endswith("/robots.txt"):
                self.respond(*service.own_responses.pop(0))
            else:
                status, content = protocol(self.path, query)
                self.respond(status, {}, content)

        def do_GET(self):
            service.calls.append({"url": f"{service.url}{self.path[1:]}"})
            self.respond(404, {}, b"")

        def respond(self, status, headers, content):
            is_html = isinstance(content, bytes)
            body = content if is_html else json.dumps(content).encode()
            self.send_response(status)
            kind = "text/html; charset=utf-8" if is_html else "application/json"
            for field in {"Content-Type": kind, "Content-Length": len(body), **headers}.items():
                self.send_header(*field)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        service.url = f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield service
        finally:
            server.shutdown()
