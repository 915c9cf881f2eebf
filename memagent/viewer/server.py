"""Serve the page and its data on loopback. Without the token, a request gets only the empty page."""

import json
import secrets
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode

from pydantic import ValidationError

from .._support.faults import first_problem
from ..errors import MemagentError
from ..store.writer import UnavailableError
from .access import Access, signed
from .answers import Answers, EntryEdit, Mark, MissingError, Query
from .document import served_page

_HOSTS = ("127.0.0.1", "localhost")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # this directive works only in a header
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_READS = {
    "/stats": Answers.stats,
    "/runs": Answers.runs,
    "/run": Answers.run,
    "/scopes": Answers.scopes,
    "/scope": Answers.scope,
    "/ending": Answers.ending,
    "/unmarked": Answers.unmarked,
}
_CHANGES: dict[str, Callable[[Answers, bytes], object]] = {
    "/set": lambda answers, body: answers.set(EntryEdit.model_validate_json(body)),
    "/forget": lambda answers, body: answers.forget(EntryEdit.model_validate_json(body)),
    "/mark": lambda answers, body: answers.mark(Mark.model_validate_json(body)),
}
_LARGEST_BODY = 65_536


class _HttpResponse(NamedTuple):
    status: HTTPStatus
    text: str
    kind: str = "text/plain"


_NO_SUCH_PAGE = _HttpResponse(HTTPStatus.NOT_FOUND, "There is no such page.")
_NO_TOKEN = _HttpResponse(HTTPStatus.FORBIDDEN, "Open the address that `memagent view` printed at its start.")


class Server(ThreadingHTTPServer):
    def __init__(self, location: str, port: int | None, limit: int) -> None:
        """With no `port`, listen on the store's default port, or on a free one if that is taken."""
        access = Access(location)
        self.answers, self.start = Answers(location, limit), secrets.token_hex(16)
        self._any_port_will_do = port is None
        port = access.default_port if port is None else port
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise MemagentError(f"cannot listen on port {port}: {error.strerror}") from None
        self.token = access.token(self.server_port)

    def server_bind(self) -> None:
        try:
            super().server_bind()
        except OSError:
            if not self._any_port_will_do:
                raise
            self.server_address = ("127.0.0.1", 0)
            super().server_bind()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/"

    def address(self, **place: str) -> str:
        """Return the address to open, with the token in its fragment.

        The token is in no page that we serve, so another user of this machine cannot fetch it.
        """
        return f"{self.url}#{urlencode(place | {'token': self.token})}"

    def server_close(self) -> None:
        super().server_close()
        self.answers.close()


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 60  # seconds to wait for a client that stops in mid-request

    def do_GET(self) -> None:
        self._respond(self._read)

    def do_POST(self) -> None:
        self._respond(self._change)

    def _read(self) -> _HttpResponse:
        path, _, fields = self.path.partition("?")
        if path == "/":
            return _HttpResponse(HTTPStatus.OK, served_page(self.server.start), "text/html")
        if not self._is_admitted():
            return _NO_TOKEN
        if path not in _READS:
            return _NO_SUCH_PAGE
        query = Query.model_validate(dict(parse_qsl(fields, keep_blank_values=True)))
        return _json(_READS[path](self.server.answers, query))

    def _change(self) -> _HttpResponse:
        length = self.headers.get("Content-Length", "0")
        if not (length.isdecimal() and len(length) < 10 and int(length) <= _LARGEST_BODY):
            return _HttpResponse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "That text is too long.")
        body = self.rfile.read(int(length))
        # Another site's page cannot know the token, nor even send its header: we answer no preflight.
        own = f"http://{self.headers['Host']}"
        if self.headers.get("Origin", own) != own:
            return _HttpResponse(HTTPStatus.FORBIDDEN, "Another site's page cannot make changes.")
        if not self._is_admitted():
            return _NO_TOKEN
        if self.path not in _CHANGES:
            return _NO_SUCH_PAGE
        return _json(_CHANGES[self.path](self.server.answers, body))

    def _is_admitted(self) -> bool:
        """Say whether a request has the token, or the token's signature of this start's id.

        Scripts send the token, and the page sends the signature. An open tab goes on asking after the server
        stops, and another user's program may then take the port. A signature is of no use to it at any later
        start.
        """
        given, token = self.headers.get("Memagent-Token", "").encode(), self.server.token
        accepted = token, signed(token, self.server.start)
        return any(secrets.compare_digest(given, one.encode()) for one in accepted)

    def _respond(self, answer: Callable[[], _HttpResponse]) -> None:
        with suppress(ConnectionError):  # the reader closed the tab
            status, text, kind = self._guarded(answer)
            body = text.encode(errors="replace")
            headers = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
            headers["Memagent-Start"] = self.server.start
            self.send_response(status)
            for name, value in (_HEADERS | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def _guarded(self, answer: Callable[[], _HttpResponse]) -> _HttpResponse:
        # A web site can point its own name at loopback, but the browser still sends that name.
        # The port is free to differ, as it does through an SSH tunnel.
        host, _, port = self.headers.get("Host", "").lower().partition(":")
        if host not in _HOSTS or not (port or "80").isdigit():
            return _HttpResponse(HTTPStatus.FORBIDDEN, f"Open this page as {self.server.url}")
        try:
            return answer()
        except ValidationError as error:
            return _HttpResponse(HTTPStatus.BAD_REQUEST, first_problem(error))
        except MissingError as error:
            return _HttpResponse(HTTPStatus.NOT_FOUND, str(error))
        except UnavailableError as error:
            return _HttpResponse(HTTPStatus.SERVICE_UNAVAILABLE, str(error))
        except MemagentError as error:
            return _HttpResponse(HTTPStatus.BAD_REQUEST, str(error))

    def log_message(self, format: str, *args: object) -> None:
        """Log nothing, since a line for each request would bury the address in the terminal."""


def _json(value: object) -> _HttpResponse:
    return _HttpResponse(HTTPStatus.OK, json.dumps(value), "application/json")
