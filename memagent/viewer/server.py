"""Serve the page on loopback. Each request reads the store afresh, so a reload shows new runs."""

import json
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

from ..errors import MemagentError, StoreError
from ..store import reads
from ..store.database import Database
from . import data
from .document import served_page

_HOSTS = ("127.0.0.1", "localhost")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # the page has the rest; this one needs a header
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Server(ThreadingHTTPServer):
    def __init__(self, database: Database, port: int, limit: int) -> None:
        self.database, self.limit = database, limit
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise MemagentError(f"cannot listen on port {port}: {error.strerror}") from None

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/"


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        try:
            status, kind, text = self._answer()
        except StoreError as error:
            status, kind, text = HTTPStatus.SERVICE_UNAVAILABLE, "text/plain", str(error)
        body = text.encode(errors="replace")
        headers = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
        with suppress(ConnectionError):  # the reader closed the tab
            self.send_response(status)
            for name, value in (_HEADERS | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def _answer(self) -> tuple[HTTPStatus, str, str]:
        # A web site can point its own name at loopback, but the browser still sends that name.
        # The port is free to differ, as it does through an SSH tunnel.
        host, _, port = self.headers.get("Host", "").lower().partition(":")
        if host not in _HOSTS or not (port or "80").isdigit():
            return HTTPStatus.FORBIDDEN, "text/plain", f"Open this page as {self.server.url}"
        path, _, query = self.path.partition("?")
        if path not in ("/", "/run"):
            return HTTPStatus.NOT_FOUND, "text/plain", "There is no such page."
        with self.server.database.transaction() as db:
            if path == "/":
                return HTTPStatus.OK, "text/html", served_page(reads.summaries(db, self.server.limit))
            wanted = parse_qs(query).get("id", [""])[0]
            history = reads.history(db, wanted)
        if history is None:
            return HTTPStatus.NOT_FOUND, "text/plain", f"The store has no run {wanted}."
        return HTTPStatus.OK, "application/json", json.dumps(data.detailed(history))

    def log_message(self, format: str, *args: object) -> None:
        """A line for each request would bury the address in the terminal."""
