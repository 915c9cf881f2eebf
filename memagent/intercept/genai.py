"""Intercept the calls of Google's SDK, which uses httpx, or aiohttp for async calls if that is installed.

We read such a call in an httpx client, and hand each sending back to the SDK. It therefore still goes out
with aiohttp, and has the SDK's own retries and errors.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace
from functools import cache, partial, wraps
from inspect import signature
from typing import Any

from . import streams, transport, unread
from .context import Find, Route, current, met, skipping

_BY_AIOHTTP = "memagent_by_aiohttp"  # This extension of an agent's request holds the function that sends it.
_ERROR = "memagent_error"  # This extension of a response holds the error that the SDK raised for it.

_OWN_AIOHTTP = (
    "Google's SDK sends it with aiohttp, which has settings that a borrowed call would lack. "
    "Name a memory model, or give the client HttpOptions(httpx_async_client=...) with those settings"
)
_MUTUAL_TLS = (
    "Google's SDK sends it with a client certificate, by a library of its own. "
    "Give the client HttpOptions(httpx_client=...) with that certificate"
)


class _WithoutAiohttp:
    """Stands in for the SDK's sending object, and for its httpx client, during one call."""

    def __init__(self, api: Any, route: Route, send: Callable[[Any], Awaitable[Any]]) -> None:
        self._api, self._route, self._send, self._async_httpx_client = api, route, send, self
        self._client = getattr(api, "_memagent_real", api)._async_httpx_client
        self.build_request = self._client.build_request

    def __getattr__(self, name: str) -> Any:
        return getattr(self._api, name)

    def _use_aiohttp(self) -> bool:
        return False

    async def request(self, **arguments: Any) -> Any:
        return await self.send(self.build_request(**arguments))

    async def send(self, request: Any, **options: Any) -> Any:
        request.extensions[_BY_AIOHTTP] = self._send
        sending = transport.Sending(_send, self._client, request, options)
        response = await transport.send_async(lambda: self._route, sending)
        if error := response.extensions.get(_ERROR):
            raise error
        return response


async def _send(client: Any, request: Any, **options: Any) -> Any:
    """Send an agent's request with aiohttp, and a borrowed call with httpx.

    A borrowed call may outlive the event loop of aiohttp's session.
    """
    send = request.extensions.get(_BY_AIOHTTP)
    return await (send(request) if send else client.send(request, **options))


async def _as_httpx(request: Any, sending: Awaitable[Any]) -> Any:
    """Return what the SDK has got with aiohttp as a response of httpx."""
    from google.genai.errors import APIError

    response = partial(streams.library_of(request).Response, request=request)
    try:
        got = await sending
    except APIError as error:
        return response(error.code, json=error.details, extensions={_ERROR: error})
    undone = ("content-encoding", "content-length")  # aiohttp has decompressed the body
    headers = [(name, value) for name, value in got.headers.items() if name.lower() not in undone]
    if isinstance(body := got.response_stream, list):
        return response(200, headers=headers, content=body[0].encode())

    async def chunks() -> AsyncIterator[bytes]:
        async with body:
            async for chunk in body.content.iter_any():
                yield chunk

    return response(200, headers=headers, content=chunks())


def patch(module: Any) -> None:
    plain = module.BaseApiClient._async_request_once
    if not (hasattr(module.BaseApiClient, "_use_aiohttp") and "http_request" in signature(plain).parameters):
        raise TypeError("the SDK chooses its HTTP library in a way that we do not know")

    @wraps(plain)
    async def request_once(api: Any, *args: Any, **kwargs: Any) -> Any:
        return await _request_once(current, plain, api, *args, **kwargs)

    module.BaseApiClient._async_request_once = request_once


def tapped(client: Any, find: Find) -> Any:
    """Return a stand-in for a `genai.Client` or its `aio`, with the same connections and credentials."""
    real = client._api_client
    api = _twin(real)
    api._httpx_client = transport.tapped(real._httpx_client, find)
    if real._async_httpx_client:
        api._async_httpx_client = transport.tapped(real._async_httpx_client, find)
    api._async_request_once = partial(_request_once, find, type(real)._async_request_once, api)
    if real._use_google_auth_sync() and (route := find()):
        unread.warn(route, _MUTUAL_TLS)
    return _rebound(client, real, api)


async def _request_once(
    find: Find, plain: Callable[..., Any], api: Any, http_request: Any, *args: Any, **kwargs: Any
) -> Any:
    may_be = not skipping() and unread.may_be_a_call(http_request.method.upper(), str(http_request.url))
    if may_be and api._use_aiohttp() and (route := find()) and not route.sidecar.settings.disabled:
        if not route.sidecar.agent and _needs_aiohttp(api):
            unread.warn(route, _OWN_AIOHTTP)
            with met():
                return await plain(api, http_request, *args, **kwargs)

        def send(request: Any) -> Awaitable[Any]:
            changed = replace(http_request, data=request.content)
            return _as_httpx(request, plain(api, changed, *args, **kwargs))

        return await plain(_WithoutAiohttp(api, route, send), http_request, *args, **kwargs)
    return await plain(api, http_request, *args, **kwargs)


def _needs_aiohttp(api: Any) -> bool:
    """Say whether the client has settings for aiohttp.

    They may name a proxy or a certificate, which no call may bypass.
    """
    try:
        options = api._http_options
        return bool(options.aiohttp_client or options.async_client_args or api._use_google_auth_async())
    except AttributeError:
        return True


def _rebound(part: Any, real: Any, api: Any) -> Any:
    """Return a copy of a client, or of a part such as `models`, that sends with `api` in place of `real`."""
    if part is real:
        return api
    if getattr(part, "_api_client", None) is not real:
        return part
    twin = _twin(part)
    vars(twin).update({name: _rebound(value, real, api) for name, value in vars(part).items()})
    return twin


def _twin(real: Any) -> Any:
    """Return a shallow copy that does not close the real object's connections when it is collected.

    The copy also keeps the real object alive, so that the connections are not closed early.
    """
    twin: Any = object.__new__(_undying(real.__class__))
    vars(twin).update(vars(real), _memagent_real=real)
    return twin


@cache
def _undying(kind: type) -> type:
    return type(kind.__name__, (kind,), {"__del__": lambda _self: None})
