"""The proxy as an ASGI application: admit a caller, and pass its request through the sidecar."""

import asyncio
import hmac
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Self

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from memagent._support import credentials
from memagent._support.faults import cause_of
from memagent._support.log import logger
from memagent._support.text import digest
from memagent.intercept import signing, unread
from memagent.intercept.context import Route
from memagent.intercept.exchange import Envelope, Exchange
from memagent.intercept.gated import GatedStream
from memagent.intercept.streams import Tap
from memagent.runtime.messages import Outgoing, Response
from memagent.runtime.registry import Caller
from memagent.settings import TENANT_MARK
from memagent.sidecar import Sidecar
from memagent.wire import Wire, codex, responses, wire_for

from .upstream import Upstream, UpstreamError, UpstreamResponse

MOST_BYTES = 64 * 2**20
_SECONDS_OF_SILENCE = 0.5

Sender = Callable[[Outgoing[bytes]], Awaitable[Response]]


class _HttpError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Downstream:
    """Passes an answer on to the client, and keeps the connection alive while one is held."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._pinging: asyncio.Task[None] | None = None
        self._ready = asyncio.Event()
        self._begun = False  # the head went out early, and promised a body that is not compressed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        if self._pinging:
            self._pinging.cancel()

    def keep_alive(
        self, held: UpstreamResponse, ping: bytes, holds: Callable[[], bool] = lambda: True
    ) -> None:
        """Its status can be promised, since the client gets this reply unless a later one succeeds too."""
        if ping and held.decodable and not self._pinging:
            self._pinging = asyncio.create_task(self._ping(held, ping, holds))

    async def relay(self, reply: UpstreamResponse, tap: Tap | None = None) -> None:
        async with self._ending(reply):
            await self._stop_pinging()
            if not self._begun:
                await self._head(reply.status, reply.headers)
            async for chunk in reply.chunks():
                if tap:
                    tap(chunk.plain)
                await self._body(chunk.plain if self._begun else chunk.raw)

    async def relay_gated(
        self, reply: UpstreamResponse, gate: GatedStream, send: Sender, ping: bytes
    ) -> None:
        """Pass on a stream's text at once, and keep the connection alive while its calls are held."""
        async with self._ending(reply), aclosing(gate.athrough(send, reply.plain_chunks())) as chunks:
            await self._begin(reply)
            self.keep_alive(reply, ping, lambda: gate.holds)
            async for chunk in chunks:
                await self._body(chunk)
            await self._stop_pinging()

    @asynccontextmanager
    async def _ending(self, reply: UpstreamResponse) -> AsyncIterator[None]:
        try:
            yield
            await self._send({"type": "http.response.body"})
        except UpstreamError as error:  # our answer stays unfinished, so that the client sees it broken too
            logger().warning("the upstream broke off its answer", cause=str(error))
        finally:
            reply.close()

    async def _ping(self, held: UpstreamResponse, ping: bytes, holds: Callable[[], bool]) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._ready.wait(), _SECONDS_OF_SILENCE)
                return
            if holds():
                await self._begin(held)
                await self._body(ping)

    async def _stop_pinging(self) -> None:
        self._ready.set()
        if self._pinging:
            await self._pinging

    async def _begin(self, reply: UpstreamResponse) -> None:
        if not self._begun:
            self._begun, of_its_bytes = True, (b"content-length", b"content-encoding")
            await self._head(reply.status, [pair for pair in reply.headers if pair[0] not in of_its_bytes])

    async def _head(self, status: int, headers: list[tuple[bytes, bytes]]) -> None:
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def _body(self, content: bytes) -> None:
        await self._send({"type": "http.response.body", "body": content, "more_body": True})


class Proxy:
    def __init__(self, sidecar: Sidecar, upstream: Upstream, token: str = "") -> None:
        self._sidecar = sidecar
        self._upstream = upstream
        self._token = token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            if scope["path"] == "/health" and request.method in ("GET", "HEAD"):
                await JSONResponse({"status": "ok", "faults": dict(self._sidecar.faults.counts)})(
                    scope, receive, send
                )
            else:
                await self._serve(request, send)
        except _HttpError as error:
            # OpenAI's and Anthropic's SDKs can read this shape.
            body = {"type": "error", "error": {"type": "memagent_proxy_error", "message": str(error)}}
            await JSONResponse(body, error.status)(scope, receive, send)
        except ClientDisconnect:
            pass

    async def _serve(self, request: Request, send: Send) -> None:
        given = request.headers.get("x-memagent-token", "").encode("latin-1")
        if self._token and not hmac.compare_digest(given, self._token):
            raise _HttpError(401, "this proxy needs its token in the X-Memagent-Token header")
        path = request.scope["path"]
        if not request.scope["raw_path"].startswith(b"/") or ".." in path.split("/"):
            raise _HttpError(400, "the path must stay under the upstream's root")
        body = await _body(request)
        answering = asyncio.create_task(self._answer(request, wire_for(path, request.method), body, send))
        hang_up = asyncio.ensure_future(request.receive())  # with the body read, only that can come
        try:
            await asyncio.wait([answering, hang_up], return_when=asyncio.FIRST_COMPLETED)
        finally:
            hang_up.cancel()
            answering.cancel()
        with suppress(asyncio.CancelledError):
            await answering

    async def _answer(self, request: Request, wire: Wire | None, body: bytes, send: Send) -> None:
        with Downstream(send) as downstream:
            try:
                wire = self._readable(request, wire, body)
                if not (wire and await self._exchange(request, wire, body, downstream)):
                    await downstream.relay(await self._upstream.send(request, Outgoing(body)))
            except UpstreamError as error:
                raise _HttpError(502, f"cannot reach the upstream: {cause_of(error)}") from None

    def _readable(self, request: Request, wire: Wire | None, body: bytes) -> Wire | None:
        """None, and a warning if it is a model call, for a request that has to pass as it is."""
        if request.method != "POST" or (wire and not signing.is_signed(request.headers)):
            return wire
        route, url = Route(self._sidecar, Caller()), self._upstream.url(request)
        with self._sidecar.faults.shield("request"):
            if unread.is_a_call(url, body):
                unread.warn(route, unread.SIGNED)
            else:
                unread.warn_if_other_api(route, url, body)
        return None

    async def _exchange(self, request: Request, wire: Wire, body: bytes, downstream: Downstream) -> bool:
        """Make the model call and pass on its answer. Return False if the request is no model call."""

        def ping_for(reply: UpstreamResponse) -> bytes:
            return wire.STREAM.keep_alive if reply.content_type == wire.STREAM.content_type else b""

        async def send(outgoing: Outgoing[bytes]) -> Response:
            try:
                reply = await self._upstream.send(request, outgoing)
                if not reply.is_stream(wire.STREAM):
                    return exchange.response(reply, reply.status, await reply.read())
            except UpstreamError as error:
                return Response(error)
            if outgoing.buffer:
                downstream.keep_alive(reply, ping_for(reply))
            content = await reply.buffer() if outgoing.buffer else None
            return exchange.response(reply, reply.status, content, streamed=True)

        keys = credentials.of_request(request.headers.items(), request.query_params.items())
        url, path = self._upstream.url(request), request.scope["path"].rstrip("/")
        envelope = Envelope(request.method, url, path, request.headers, keys, _stated_timeout(request))
        borrowed = partial(
            self._upstream.send_borrowed, request, asyncio.get_running_loop(), self._sidecar.settings.timeout
        )
        exchange = Exchange(Route(self._sidecar, self._caller(request, wire, keys)), wire, envelope, borrowed)
        if not (call := await exchange.aprepare(body)):
            return False
        response = await call.arun(send)
        if isinstance(reply := response.value, Exception):
            raise reply
        if reply.decodable and (gate := exchange.gate(response)):
            await downstream.relay_gated(reply, gate, send, ping_for(reply))
        else:
            await downstream.relay(reply, exchange.tap(response))
        return True

    def _caller(self, request: Request, wire: Wire, keys: tuple[str, ...]) -> Caller:
        caller = self._sidecar.caller()
        thread = codex.thread_of(request.headers) if wire is responses else ""
        run_id = _text(request, "x-memagent-run") or caller.run_id or thread
        scope = _text(request, "x-memagent-scope") or caller.scope
        tenant = digest("tenant", *keys)[:16] if keys else "none"
        return replace(
            caller,
            run_id=run_id,
            scope=scope and f"{scope}{TENANT_MARK}{tenant}",
            tenant=tenant,
        )


def _stated_timeout(request: Request) -> float | None:
    """The official SDKs, in every language, say in a header how long they will wait."""
    for name in ("x-stainless-read-timeout", "x-stainless-timeout"):
        with suppress(KeyError, ValueError):
            if 0 <= (seconds := float(request.headers[name])) < math.inf:
                return seconds
    return None


def _text(request: Request, header: str) -> str:
    return request.headers.get(header, "").encode("latin-1").decode(errors="backslashreplace")


async def _body(request: Request) -> bytes:
    too_large = _HttpError(413, f"the body is larger than the proxy's limit of {MOST_BYTES // 2**20} MiB")
    if int(request.headers.get("content-length", 0)) > MOST_BYTES:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MOST_BYTES:
            raise too_large
    return bytes(body)
