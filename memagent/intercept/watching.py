"""Notice a model call that goes out by a library in which we change nothing, so that the warning names it."""

import re
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any

from ..runtime.registry import Caller
from ..sidecar import Sidecar
from . import unread
from .context import Route, current

_LIVE_APIS = re.compile(r"/responses$|/realtime$|BidiGenerateContent")
_wrapped: "weakref.WeakValueDictionary[str, Sidecar]" = weakref.WeakValueDictionary()  # by host


def expect(host: str, sidecar: Sidecar) -> None:
    """A wrapped client's WebSockets pass its HTTP client by, so only their host says whose they are."""
    _wrapped[host] = sidecar


def patch_requests(module: Any) -> None:
    def look(_session: Any, request: Any, **_: Any) -> None:
        _look("requests", request.method, request.url, request.body)

    _watch(module.Session, "send", look)


def patch_urllib(module: Any) -> None:
    def look(_opener: Any, fullurl: Any, data: Any = None, *_: Any, **__: Any) -> None:
        body = data or getattr(fullurl, "data", None)
        _look("urllib", "POST", getattr(fullurl, "full_url", fullurl), body)

    _watch(module.OpenerDirector, "open", look)


def patch_aiohttp(module: Any) -> None:
    def look(_session: Any, method: str, url: Any, **options: Any) -> None:
        _look("aiohttp", method.upper(), str(url), options.get("json") or options.get("data"))

    plain = module.ClientSession._request

    @wraps(plain)
    async def request(*args: Any, **kwargs: Any) -> Any:
        with suppress(Exception):
            look(*args, **kwargs)
        return await plain(*args, **kwargs)

    module.ClientSession._request = request


def patch_websockets(module: Any) -> None:
    def look(_protocol: Any, uri: Any, **_: Any) -> None:
        sidecar = _wrapped.get(uri.host)
        route = current() or (Route(sidecar, Caller()) if sidecar else None)
        if route and _LIVE_APIS.search(uri.path):
            unread.warn(route, "it goes over a WebSocket. Make it over HTTP")

    _watch(module.ClientProtocol, "__init__", look)


def _watch(owner: Any, name: str, look: Callable[..., None]) -> None:
    plain = getattr(owner, name)

    @wraps(plain)
    def watched(*args: Any, **kwargs: Any) -> Any:
        with suppress(Exception):
            look(*args, **kwargs)
        return plain(*args, **kwargs)

    setattr(owner, name, watched)


def _look(library: str, method: str, url: str, body: Any) -> None:
    if not (method == "POST" and (route := current()) and unread.may_be_a_call(method, url)):
        return
    if unread.is_a_call(url, body):
        unread.warn(route, f"it is sent with {library}. Use httpx or the provider's SDK, or `memagent serve`")
    else:
        unread.warn_if_other_api(route, url, body)
