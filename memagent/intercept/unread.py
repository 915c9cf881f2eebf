"""Notice a model call that passes unread, and say once why that is and what to do about it."""

import re
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from ..runtime.registry import Caller
from ..sidecar import Sidecar
from ..wire import enclosed, wire_for
from ..wire.shapes import decode, nested
from .context import Route, current, skipping

COMPRESSED = "its body is compressed. Turn off the client's request compression"
STREAMED = "its body is a file or a stream. Give the client the body as bytes"
SIGNED = (
    "it is signed for AWS, and cannot be signed again here. Use a Bedrock API key, or make the call "
    "with boto3, AnthropicBedrock or LiteLLM under the decorator or wrap"
)
_LIVE_APIS = re.compile(r"/responses$|/realtime$|BidiGenerateContent")
# These are the sidecars of wrapped clients, by host.
_wrapped: "weakref.WeakValueDictionary[str, Sidecar]" = weakref.WeakValueDictionary()


class _OtherApi(NamedTuple):
    place: str  # a pattern for the end of the host and path
    fields: tuple[str, ...]  # the body has at least one of these fields
    name: str
    way_out: str


_OTHER_APIS = (
    _OtherApi(r"(?<!/chat)/completions", ("prompt",), "the old Completions API", "Use Chat Completions"),
    _OtherApi(r"/threads/(?:[^/]+/)?runs", ("assistant_id",), "the Assistants API", "Use Responses"),
    _OtherApi(r"/api/generate", ("model",), "Ollama's /api/generate", "Use its /api/chat"),
    _OtherApi(r":11434/api/chat", ("messages",), "a bare body for Ollama", 'Add `"options": {}` to it'),
    _OtherApi(r"/v1\w*/(?:.*/)?interactions", ("input",), "Gemini's Interactions", "Use generateContent"),
    _OtherApi(r"/v1internal:\w*enerateContent", ("request",), "Gemini Code Assist", "Use a Gemini API key"),
    _OtherApi(
        r"/model/.+/invoke(?:-with-response-stream)?",
        ("messages", "prompt"),
        "Bedrock's InvokeModel for a model other than Claude",
        "Use Converse",
    ),
)
_ANY_OTHER = re.compile("(?:{})$".format("|".join(api.place for api in _OTHER_APIS)))


def may_be_a_call(method: str, url: str) -> bool:
    """Say whether a URL may be that of a model call, in an API that we read or one that we only know of."""
    if wire_for(path_of(url), method):
        return True
    return method == "POST" and bool(_ANY_OTHER.search(_place(url)))


def is_a_call(url: str, body: Any) -> bool:
    """Say whether a POST is a model call that we can read. `body` is JSON, decoded or not."""
    wire = None if enclosed.serves(path_of(url)) else wire_for(path_of(url))
    return bool(wire and wire.recognises(_decoded(body)))


def warn(route: Route, cause: str) -> None:
    if route.caller.only_pins:
        return
    route.caller.requests += 1  # Otherwise the decorator would also warn that it saw no model call.
    if not route.sidecar.settings.disabled:
        route.sidecar.faults.warn_once(f"a model call passes unread: {cause}")


def warn_if_other_api(route: Route, url: str, body: Any) -> None:
    for api in _OTHER_APIS:
        if re.search(f"{api.place}$", _place(url)):
            fields = _decoded(body)
            if any(nested(fields, name) for name in api.fields):
                warn(route, f"memagent does not read {api.name}. {api.way_out}")


def path_of(url: str) -> str:
    return unquote(urlsplit(url).path).rstrip("/")


def _place(url: str) -> str:
    return urlsplit(url).netloc + path_of(url)


def _decoded(body: Any) -> Any:
    if not isinstance(body, bytes | str):
        return body
    with suppress(ValueError, RecursionError):
        return decode(body.encode() if isinstance(body, str) else body)
    return None


def expect(host: str, sidecar: Sidecar) -> None:
    """Note a wrapped client's host, so that its calls over WebSockets can be warned about.

    Those bypass its HTTP client, so only the host says which sidecar they belong to.
    """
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
        if route and not skipping() and _LIVE_APIS.search(uri.path):
            warn(route, "it goes over a WebSocket. Make it over HTTP")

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
    if not (method == "POST" and not skipping() and (route := current()) and may_be_a_call(method, url)):
        return
    if is_a_call(url, body):
        warn(route, f"it is sent with {library}. Use httpx or the provider's SDK, or `memagent serve`")
    else:
        warn_if_other_api(route, url, body)
