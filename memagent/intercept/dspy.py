"""Intercept DSPy's model calls.

DSPy sends over sockets of its own, so we put an httpx client in front of them and read its calls there.
"""

import asyncio
import importlib
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import replace
from functools import cache, wraps
from importlib.util import find_spec
from inspect import signature
from typing import Any

from . import unread
from .context import current


def patch(module: Any) -> None:
    plain, aplain = module.StdlibTransport.stream, module.StdlibAsyncTransport._do_stream
    # These are DSPy's private parts. If they have changed, fail now, and not in the agent's call.
    module.TransportRequest(method="", url="", headers=[], body=b"", read_timeout=None)
    for response in (module.TransportResponse, module.AsyncTransportResponse):
        response(status=0, reason="", headers=[], http_version="", chunks=None, release=None)
    for send in (plain, aplain):
        signature(send).bind(None, None)

    @wraps(plain)
    def stream(transport: Any, request: Any) -> Any:
        if not (current() and unread.may_be_a_call(request.method, request.url)):
            return plain(transport, request)
        client = _httpx().Client(transport=_Bridge(plain, transport, request), trust_env=False)
        got = client.send(_as_httpx(request), stream=True)
        return module.TransportResponse(**_head(got), chunks=got.iter_bytes(), release=lambda _: got.close())

    @wraps(aplain)
    async def astream(transport: Any, request: Any) -> Any:
        if not (current() and unread.may_be_a_call(request.method, request.url)):
            return await aplain(transport, request)
        bridge = _Bridge(aplain, transport, request, asyncio.get_running_loop())
        got = (
            await _httpx()
            .AsyncClient(transport=bridge, trust_env=False)
            .send(_as_httpx(request), stream=True)
        )
        return module.AsyncTransportResponse(
            **_head(got), chunks=got.aiter_bytes(), release=lambda _: got.aclose()
        )

    module.StdlibTransport.stream, module.StdlibAsyncTransport._do_stream = stream, astream


class _Bridge:
    """An httpx transport that sends through DSPy's, with its proxy, certificates and errors."""

    def __init__(self, send: Callable[..., Any], transport: Any, request: Any, loop: object = None) -> None:
        self._send, self._transport, self._loop = send, transport, loop
        self._pattern = replace(request, body=b"")

    def handle_request(self, request: Any) -> Any:
        return _response(self._send(self._usable(None), self._as_dspy(request)))

    async def handle_async_request(self, request: Any) -> Any:
        return _response(await self._send(self._usable(asyncio.get_running_loop()), self._as_dspy(request)))

    def _usable(self, loop: object) -> Any:
        """Return the agent's transport, or a copy of it if it is closed or belongs to another event loop.

        A review can outlive the agent's transport or event loop.
        """
        closed = getattr(self._transport, "_closed", False)
        return self._transport if loop is self._loop and not closed else self._transport.copy()

    def _as_dspy(self, request: Any) -> Any:
        pattern = self._pattern
        pairs = ((name.decode("latin-1"), value.decode("latin-1")) for name, value in request.headers.raw)
        return replace(
            pattern,
            url=pattern.url if request.url == pattern.url else str(request.url),
            headers=[pair for pair in pairs if pair[0].lower() not in ("host", "content-length")],
            body=request.content,
            read_timeout=request.extensions["timeout"]["read"],
        )


class _Body:
    def __init__(self, response: Any) -> None:
        self._response = response

    def __iter__(self) -> Iterator[bytes]:
        yield from self._response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._response:
            yield chunk

    def close(self) -> None:
        self._response.close()

    async def aclose(self) -> None:
        await self._response.aclose()


@cache
def _httpx() -> Any:
    return importlib.import_module("httpx2" if find_spec("httpx2") else "httpx")


@cache
def _body_class() -> type[_Body]:
    return type("Body", (_Body, _httpx().SyncByteStream, _httpx().AsyncByteStream), {})


def _as_httpx(request: Any) -> Any:
    extensions = {"timeout": {"read": request.read_timeout}}
    return _httpx().Request(
        request.method, request.url, headers=request.headers, content=request.body, extensions=extensions
    )


def _response(got: Any) -> Any:
    # DSPy has decompressed the body already.
    headers = [pair for pair in got.headers if pair[0].lower() != "content-encoding"]
    return _httpx().Response(got.status, headers=headers, stream=_body_class()(got))


def _head(response: Any) -> dict[str, Any]:
    return {
        "status": response.status_code,
        "reason": response.reason_phrase,
        "headers": response.headers.multi_items(),
        "http_version": response.http_version,
    }
