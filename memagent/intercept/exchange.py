"""A model call as HTTP bytes: how its body is read, how a note goes into it, and how its reply is read."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

from .._support.lifecycle import off_loop
from ..models.borrowed import ClientConfig, Send
from ..run import Request
from ..runtime.messages import Note, Outgoing, Response
from ..runtime.model_call import ModelCall
from ..sidecar import Sidecar
from ..wire import Wire, converse, enclosed
from ..wire.reader import Read
from ..wire.shapes import Json, Reply, decode, encode
from . import streams, unread
from .context import Route, pinning
from .enclosing import EnclosingCall, with_notes
from .gated import GatedStream

_MOST_QUEUED = 256  # Each queued call keeps its request in memory until its reply is fetched.


class Envelope(NamedTuple):
    """Everything in a request except its body."""

    method: str
    url: str
    path: str
    headers: Mapping[str, str]
    secrets: tuple[str, ...]  # the keys in the request's headers and query
    timeout: float | None  # seconds after which its client gives up


class Poll(NamedTuple):
    """A request that fetches a reply which the provider had queued.

    The reply is recorded by the model call that first asked for it.
    """

    body: bytes
    record_reply: Callable[[Callable[[], Reply]], None]

    def run(self, send: Callable[[Outgoing[bytes]], Response]) -> Response:
        return self._recorded(send(Outgoing(self.body)))

    async def arun(self, send: Callable[[Outgoing[bytes]], Awaitable[Response]]) -> Response:
        return self._recorded(await send(Outgoing(self.body)))

    def _recorded(self, response: Response) -> Response:
        if read := response.reply:
            self.record_reply(lambda: Reply([]) if read().queued else read())
        return response


class Exchange:
    """An HTTP request's `MessageAdapter`. Its sender calls `prepare`, `response`, and `gate` or `tap`."""

    def __init__(self, route: Route, wire: Wire, envelope: Envelope, send: Send | None) -> None:
        """`send` makes a call through the agent's own client. It is needed only if no model is set."""
        self._route, self._services, self._wire, self._send = route, route.sidecar.services, wire, send
        self._envelope, self.url, self.secrets = envelope, envelope.url, envelope.secrets
        self.original, self.endpoint = b"", ""
        self._read: Read
        self._call: ModelCall[bytes] | Poll | None = None

    def prepare(self, body: bytes) -> ModelCall[bytes] | Poll | EnclosingCall | None:
        """Return the call to make, or None if the request turns out to be no model call."""
        sidecar, caller = self._route
        if self._envelope.method == "GET":
            if caller.only_pins:
                return None
            if record := self._services.queued.get((caller.tenant, self._envelope.path.rpartition("/")[2])):
                self._call = Poll(body, record)
            return self._call if record else None
        if enclosed.serves(path := self._envelope.path):
            with sidecar.faults.shield("request"):
                return EnclosingCall(body, path, lambda request: self._holder(request).services)
            return None
        if self._envelope.headers.get("content-encoding", "identity") != "identity":
            unread.warn(self._route, unread.COMPRESSED)
            return None
        with sidecar.faults.shield("request"):
            if read := self._services.reader.read(self._wire, body):
                sidecar = self._holder(read.request)
                self._services = sidecar.services
                self._read = read = self._redirected(read)
                self.original = body if read.content == body else read.content
                self.endpoint = f"{self.url} {read.body.get('model')}"
                self._call = ModelCall(self._services, sidecar.runs, self, caller)
                return self._call
            unread.warn_if_other_api(self._route, self.url, body)
        return None

    async def aprepare(self, body: bytes) -> ModelCall[bytes] | Poll | EnclosingCall | None:
        return await off_loop(
            partial(self.prepare, body), lambda call: call.abandon() if isinstance(call, ModelCall) else None
        )

    def response(self, value: Any, status: int, content: bytes | None, *, streamed: bool = False) -> Response:
        """Read what came back. `content` is decompressed, and is None for a stream that was not buffered."""
        response = Response(value, status)
        if content is not None and streamed:
            whole = streams.assembled(self._wire, content, self._services.faults)
            response.reply, response.broken = cache(partial(self._reply, whole)) if whole else None, not whole
            response.stream = content
        elif content is not None and response.ok:
            response.reply = cache(lambda: self._reply(decode(content)))
        elif content:
            response.error = content.decode(errors="replace")
        return response

    def gate(self, response: Response) -> GatedStream | None:
        """Return the gate that holds part of this stream back until its check, or None if nothing is held."""
        if isinstance(call := self._call, ModelCall) and call.holds != "nothing" and response.is_live:
            return GatedStream(call, self._wire, self._reply, self._services)
        return None

    def tap(self, response: Response) -> streams.Tap | None:
        """Return a function to be shown each chunk of a live stream, or None for any other response."""
        if not (response.is_live and self._call):
            return None
        record = self._call.record_reply
        return streams.tap(
            self._wire, lambda whole: record(partial(self._reply, whole)), self._services.faults
        )

    @cached_property
    def inside(self) -> bool:
        """Say whether a reminder must go inside the last message. Finding out reads the whole turn."""
        return self._wire.prefers_inside(self._read.body)

    def read(self) -> Request:
        request = self._wire.conclude(self._read.request, self._read.body, self._envelope.path)
        return replace(request, tenant=self._route.caller.tenant, timeout=self._envelope.timeout)

    def write(self, notes: Sequence[Note]) -> bytes:
        return encode(with_notes(self._wire, self._read.body, notes, self._envelope.path))

    def client_config(self) -> ClientConfig | None:
        if not self._send:
            return None
        headers, options = self._envelope.headers, self._services.settings.model_options
        return ClientConfig.of(
            self._wire, self.url, headers, self._read.body, self._send, self.secrets, options
        )

    def _holder(self, request: Request) -> Sidecar:
        """Return the sidecar whose pins a request needs. A side call may be on any sidecar's history."""
        own, caller = self._route
        others = pinning() if caller.only_pins and not own.services.pins.has_seen(request) else ()
        return next((other for other in others if other.services.pins.has_seen(request)), own)

    def _redirected(self, read: Read) -> Read:
        """Return the request with the id of a joined reply replaced by that of its second part.

        The server keeps the stopped draft under the first id, and the calls that really ran under the second.
        """
        follows, services = read.request.follows, self._services
        if not (follows and (kept_as := services.pins.redirected(follows, services.deadline()))):
            return read
        content = read.content.replace(f'"{follows}"'.encode(), f'"{kept_as}"'.encode())
        return services.reader.read(self._wire, content) or read

    def _reply(self, response: Json) -> Reply:
        reply, queued, caller = self._wire.reply(response), self._services.queued, self._route.caller
        # Converse's response names no model.
        reply = reply._replace(model=reply.model or converse.model_in(self._envelope.path))
        if caller.as_kept:
            reply = reply._replace(turns=[*map(caller.as_kept, reply.turns)])
        key = caller.tenant, next(iter(reply.ids), "")
        if reply.queued and self._call:
            queued[key] = self._call.record_reply
            for oldest in list(queued)[:-_MOST_QUEUED]:
                queued.pop(oldest, None)
            return reply
        queued.pop(key, None)
        self._services.pins.saw_reply(key[1])
        if caller.on_response:
            caller.on_response(response, self.url)
        return reply
