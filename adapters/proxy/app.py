"""The proxy as an ASGI application: admit a caller, and pass its request through the sidecar."""

import asyncio
import hmac
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import replace
from functools import partial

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
    """Pass the upstream's answer on to the client."""

    def __init__(self, send: Send) -> None:
        self._send = send

    async def relay(self, reply: UpstreamResponse, tap: Tap | None = None) -> None:
        """Pass on the bytes as they came."""
        async with self._answering(reply, reply.headers):
            async for chunk in reply.chunks():
                if tap:
                    tap(chunk.plain)
                await self._body(chunk.raw)

    async def relay_gated(
        self, reply: UpstreamResponse, gate: GatedStream, send: Sender, ping: bytes
    ) -> None:
        """Pass on a stream's text at once, and keep the connection alive while its calls are held."""
        headers = [pair for pair in reply.headers if pair[0] not in (b"content-length", b"content-encoding")]
        async with self._answering(reply, headers), aclosing(gate.athrough(send, reply.plain())) as chunks:
            pinging = asyncio.create_task(self._ping(gate, ping))
            try:
                async for chunk in chunks:
                    await self._body(chunk)
            finally:
                pinging.cancel()

    @asynccontextmanager
    async def _answering(
        self, reply: UpstreamResponse, headers: list[tuple[bytes, bytes]]
    ) -> AsyncIterator[None]:
        try:
            await self._send({"type": "http.response.start", "status": reply.status, "headers": headers})
            yield
            await self._send({"type": "http.response.body"})
        except UpstreamError as error:  # our answer stays unfinished, so that the client sees it broken too
            logger().warning("the upstream broke off its answer", cause=str(error))
        finally:
            reply.close()

    async def _ping(self, gate: GatedStream, ping: bytes) -> None:
        while ping:
            await asyncio.sleep(_SECONDS_OF_SILENCE)
            if gate.holds:
                await self._body(ping)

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
        hang_up = asyncio.ensure_future(request.receive())  # after the body, only a hang-up can come
        try:
            await asyncio.wait([answering, hang_up], return_when=asyncio.FIRST_COMPLETED)
        finally:
            hang_up.cancel()
            answering.cancel()
        with suppress(asyncio.CancelledError):
            await answering

    async def _answer(self, request: Request, wire: Wire | None, body: bytes, send: Send) -> None:
        downstream = Downstream(send)
        try:
            wire = self._readable(request, wire, body)
            if not (wire and await self._exchange(request, wire, body, downstream)):
                await downstream.relay(await self._upstream.send(request, Outgoing(body)))
        except UpstreamError as error:
            raise _HttpError(502, f"cannot reach the upstream: {cause_of(error)}") from None

    def _readable(self, request: Request, wire: Wire | None, body: bytes) -> Wire | None:
        """Return the request's wire, or None if it must pass unread. Warn if a model call passes unread."""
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

        async def send(outgoing: Outgoing[bytes]) -> Response:
            try:
                reply = await self._upstream.send(request, outgoing)
                streamed = reply.is_stream(wire.STREAM)
                content = await reply.read() if outgoing.buffer or not streamed else None
            except UpstreamError as error:
                return Response(error)
            return exchange.response(reply, reply.status, content, streamed=streamed)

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
            ping = wire.STREAM.keep_alive if reply.content_type == wire.STREAM.content_type else b""
            await downstream.relay_gated(reply, gate, send, ping)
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
    """Return how long the client will wait, which the official SDKs in every language state in a header."""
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
