"""Intercept model calls at `send` of httpx and httpx2, through which most SDKs send their requests."""

import asyncio
import copy
import math
import time
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from functools import partial, wraps
from typing import Any, NamedTuple

from .._support import credentials
from ..errors import ModelError
from ..models.borrowed import Answered, lendable
from ..runtime.messages import Outgoing, Response
from ..wire import Wire, wire_for
from . import context, signing, streams, unread
from .context import Find, Route, current, route_of
from .exchange import Envelope, Exchange

# The two libraries have the same shape and no common base, so their objects are `Any` here.
Sender = Callable[..., Any]
# The OpenAI and Anthropic SDKs make this client when they are given none.
_SDKS_OWN_CLIENT = "AsyncHttpxClientWrapper"


class Sending(NamedTuple):
    """The arguments of one `client.send`, and the function that does it without us."""

    plain: Sender
    client: Any
    request: Any
    options: dict[str, Any]

    def __call__(self, request: Any = None) -> Any:
        return self.plain(self.client, request or self.request, **self.options)


class _Intercepted(NamedTuple):
    """A request that we may change."""

    wire: Wire
    exchange: Exchange
    changed: Callable[[Outgoing[bytes]], Any]  # makes the request for one sending


def patch(library: Any) -> None:
    plain, aplain = library.Client.send, library.AsyncClient.send

    @wraps(plain)
    def send(client: Any, request: Any, **options: Any) -> Any:
        return _send(current, Sending(plain, client, request, options))

    @wraps(aplain)
    async def asend(client: Any, request: Any, **options: Any) -> Any:
        return await send_async(current, Sending(aplain, client, request, options))

    library.Client.send, library.AsyncClient.send = send, asend


def tapped(client: Any, find: Find) -> Any:
    """Return a stand-in that shares all of an HTTP client's state, and whose model calls are intercepted.

    It subclasses httpx's own class, because the SDKs insist on that.
    """
    base = next(kind for kind in type(client).__mro__ if kind.__module__.split(".")[0] in ("httpx", "httpx2"))
    is_async = hasattr(client, "aclose")

    def send(_self: object, request: Any, **options: Any) -> Any:
        return (send_async if is_async else _send)(find, Sending(_own_send, client, request, options))

    shared = {
        name: staticmethod(getattr(client, name))
        for name in ("build_request", "aclose" if is_async else "close")
    }
    own = {
        "__init__": lambda _self: None,
        "__getattr__": lambda _self, name: getattr(client, name),
        "send": send,
    }
    return type(base.__name__, (base,), shared | own | {"__module__": __name__})()


def _own_send(client: Any, request: Any, **options: Any) -> Any:
    return client.send(request, **options)


def _send(find: Find, sending: Sending) -> Any:
    if not (route := _route(find, sending.request)):
        return sending()

    def once(met: _Intercepted, outgoing: Outgoing[bytes]) -> Response:
        until = time.monotonic() + (outgoing.within or math.inf)
        try:
            response = sending(met.changed(outgoing))
            if not (streamed := _is_stream(response, met.wire)) or response.is_closed:
                content = response.read()
            else:
                content = streams.drained(response, until) if outgoing.buffer else None
        except Exception as error:
            return Response(error if time.monotonic() < until else TimeoutError())
        return met.exchange.response(response, response.status_code, content, streamed=streamed)

    with context.met():  # This keeps a wrapped client inside a decorated call from being intercepted twice.
        if (met := _intercept(route, sending)) and (call := met.exchange.prepare(sending.request.content)):
            send = partial(once, met)
            return _handed_over(met, call.run(send), send, is_async=False)
        return sending()


async def send_async(find: Find, sending: Sending) -> Any:
    if not (route := _route(find, sending.request)):
        return await sending()

    async def once(met: _Intercepted, outgoing: Outgoing[bytes]) -> Response:
        try:
            response = await sending(met.changed(outgoing))
            if not (streamed := _is_stream(response, met.wire)) or response.is_closed:
                content = await response.aread()
            else:
                content = await streams.adrained(response) if outgoing.buffer else None
        except Exception as error:
            return Response(error)
        return met.exchange.response(response, response.status_code, content, streamed=streamed)

    with context.met():
        if (met := _intercept(route, sending)) and (
            call := await met.exchange.aprepare(sending.request.content)
        ):
            send = partial(once, met)
            return _handed_over(met, await call.arun(send), send, is_async=True)
        return await sending()


def _route(find: Find, request: Any) -> Route | None:
    if find is current and not current():
        return None
    return route_of(find) if unread.may_be_a_call(request.method, str(request.url)) else None


def _intercept(route: Route, sending: Sending) -> _Intercepted | None:
    """Prepare a request for changing, or return None if it has to pass as it is.

    A model call that has to pass unread causes a warning.
    """
    request = sending.request
    with route.sidecar.faults.shield("request"):
        wire, signer = wire_for(request.url.path, request.method), signing.signer_of(request.headers)
        if not hasattr(request, "_content"):
            if wire and "json" in request.headers.get("content-type", ""):
                unread.warn(route, unread.STREAMED)
        elif not wire:
            unread.warn_if_other_api(route, str(request.url), request.content)
        elif signer or request.method == "GET" or not signing.is_signed(request.headers):
            query = request.url.params.multi_items() if request.url.query else ()
            keys = credentials.of_request(request.headers.items(), query) + (signer.keys if signer else ())
            credentials.remember(*keys)
            path, timeout = request.url.path.rstrip("/"), request.extensions.get("timeout", {}).get("read")
            envelope = Envelope(request.method, str(request.url), path, request.headers, keys, timeout)
            send = (
                None
                if route.sidecar.agent
                else BorrowedClient(sending, route.sidecar.settings.timeout, signer)
            )
            changed = partial(_changed, route, request, signer)
            return _Intercepted(wire, Exchange(route, wire, envelope, send), changed)
        elif unread.is_a_call(str(request.url), request.content):
            unread.warn(route, unread.SIGNED)
    return None


def _changed(route: Route, request: Any, signer: signing.Signer | None, outgoing: Outgoing[bytes]) -> Any:
    if outgoing.messages is request.content and not outgoing.attempt:
        return request
    with route.sidecar.faults.shield("request"):
        headers, extensions = request.headers.copy(), request.extensions
        headers.pop("content-length", None)
        if key := headers.get("idempotency-key"):
            headers["idempotency-key"] = outgoing.header("idempotency-key", key)
        if outgoing.within:
            extensions = extensions | {"timeout": dict.fromkeys(extensions["timeout"], outgoing.within)}
        changed = type(request)(
            "POST", request.url, headers=headers, content=outgoing.messages, extensions=extensions
        )
        if signer:
            signer.sign(changed)
        return changed
    return request


def _is_stream(response: Any, wire: Wire) -> bool:
    content_type = response.headers.get("content-type", "")
    return bool(response.is_success) and wire.STREAM.is_stream(content_type, whole=response.is_closed)


def _handed_over(met: _Intercepted, response: Response, send: Sender, *, is_async: bool) -> Any:
    """Give the SDK what it would have got from `send`: an exception, or a response."""
    if isinstance(value := response.value, Exception):
        raise value
    if gate := met.exchange.gate(response):
        streams.pass_through(value, partial(gate.athrough if is_async else gate.through, send))
    elif tap := met.exchange.tap(response):
        reader, tapped = ("aiter_bytes", streams.atapped) if is_async else ("iter_bytes", streams.tapped)
        # All other ways to read a response go through this one, after it has been decompressed.
        setattr(value, reader, partial(tapped, getattr(value, reader), tap))
    return value


class BorrowedClient:
    """Sends the memory agent's calls through the agent's own HTTP client, from a review's thread.

    It outlives the agent's request, so it keeps that request's headers and nothing of its body.
    """

    def __init__(self, sending: Sending, timeout: float, signer: signing.Signer | None) -> None:
        self._send, self._client, request, options = sending
        self._timeout, self._signer = timeout, signer
        self._options = options | {"stream": False}
        self._headers = lendable(request.headers.items())
        self._library = streams.library_of(request)
        self._loop = None
        with suppress(RuntimeError):
            self._loop = asyncio.get_running_loop()

    def __call__(self, url: str, body: bytes) -> Answered:
        library = self._library
        extensions = {"timeout": dict.fromkeys(("connect", "read", "write", "pool"), self._timeout)}
        request = library.Request("POST", url, headers=self._headers, content=body, extensions=extensions)
        if self._signer:
            self._signer.sign(request)
        try:
            try:
                response = self._through(self._client, request)
            except (RuntimeError, library.ReadError):  # a review can outlive the agent's client or event loop
                response = self._after_closing(request)
        except (library.TimeoutException, TimeoutError):
            cause = f"the agent's model timed out after {self._timeout:g} s"
            raise ModelError(cause, timed_out=True) from None
        except (library.HTTPError, RuntimeError) as error:
            raise ModelError(f"cannot use the agent's client: {error!r}") from None
        return Answered(response.status_code, response.content, response.headers)

    def _through(self, client: Any, request: Any) -> Any:
        if not hasattr(client, "aclose"):
            return self._send(client, request, **self._options)
        if (loop := self._loop) and loop.is_running():  # an async client belongs to its event loop
            future = asyncio.run_coroutine_threadsafe(self._send(client, request, **self._options), loop)
            while loop.is_running() and not future.done():
                wait([future], 0.1)
            if not future.cancel():
                return future.result()
        raise RuntimeError("no asyncio loop is running")

    def _after_closing(self, request: Any) -> Any:
        """Send a request although the agent's client or event loop has been closed.

        A custom client's own transport is still used, since it may be a proxy or a filter that no call may
        bypass.
        """
        if type(self._client).__name__ == _SDKS_OWN_CLIENT:
            with self._library.Client() as client:
                return client.send(request)
        reopened = copy.copy(self._client)
        reopened._state = type(reopened._state).UNOPENED
        request.headers["connection"] = "close"  # leave nothing open in a pool that its owner has closed
        if hasattr(reopened, "aclose") and not (self._loop and self._loop.is_running()):
            return asyncio.run(self._send(reopened, request, **self._options))
        return self._through(reopened, request)
