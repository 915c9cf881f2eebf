"""Send the proxy's requests to the upstream. Bytes pass unchanged; only the sidecar's copy is unpacked."""

import asyncio
import zlib
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import brotli
from aiohttp.http import HttpProcessingError
from starlette.requests import Request
from yarl import URL

from memagent._support.zstd import zstd
from memagent.errors import MemagentError, ModelError
from memagent.models.borrowed import Answered, lendable
from memagent.runtime.messages import Outgoing
from memagent.wire.events import Framing

_LONGEST_HEADER = 2**18  # aiohttp stops at 8 KB, and the callers' own clients take far more
_HOP_BY_HOP = {b"connection", b"keep-alive", b"te", b"trailer", b"transfer-encoding", b"upgrade"}
_HOP_BY_HOP |= {b"proxy-authenticate", b"proxy-authorization", b"proxy-connection"}
_SET_ANEW = {b"host", b"content-length", b"expect"}
_DECODERS: dict[str, Callable[[], Callable[[bytes], bytes]]] = {
    "gzip": lambda: zlib.decompressobj(zlib.MAX_WBITS | 32).decompress,
    "deflate": lambda: zlib.decompressobj(zlib.MAX_WBITS | 32).decompress,
    "br": lambda: brotli.Decompressor().process,
    "zstd": lambda: zstd.ZstdDecompressor().decompress,
}
_UNDECODABLE = (zlib.error, brotli.error, zstd.ZstdError, EOFError)


class UpstreamError(MemagentError):
    """The upstream gave no whole answer. The message quotes nothing from the request or the answer."""


class Chunk(NamedTuple):
    raw: bytes
    plain: bytes


class UpstreamResponse:
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response
        self._whole: Chunk | None = None
        self._garbled = False
        encoding = response.headers.get("content-encoding", "identity").lower()
        self._decode = _DECODERS.get(encoding, lambda: bytes)()
        self.decodable = encoding in (*_DECODERS, "identity")
        self.status, self.headers = response.status, _end_to_end(response.raw_headers)
        self.content_type = response.content_type

    def is_stream(self, framing: Framing) -> bool:
        whole = self._response.content_length is not None
        return self._response.ok and framing.is_stream(self.content_type, whole=whole)

    async def read(self) -> bytes:
        """Return the whole body, decompressed. `chunks` can still give it."""
        with _as_upstream_error():
            self._whole = self._chunk(await self._response.read())
        return self._whole.plain

    async def chunks(self) -> AsyncIterator[Chunk]:
        if self._whole:
            yield self._whole
        while not self._whole:
            with _as_upstream_error():
                raw = await self._response.content.readany()
            if not raw:
                return
            yield self._chunk(raw)

    async def plain(self) -> AsyncGenerator[bytes]:
        async for chunk in self.chunks():
            if self._garbled:
                raise UpstreamError("its compressed bytes cannot be read")
            yield chunk.plain

    def close(self) -> None:
        """Release the connection. If the answer has not ended, this closes it and so cancels the request."""
        self._response.release()

    def _chunk(self, raw: bytes) -> Chunk:
        with suppress(*_UNDECODABLE):
            return Chunk(raw, self._decode(raw))
        self._garbled = True
        return Chunk(raw, b"")


class Upstream:
    def __init__(self, root: str) -> None:
        self._root = root.rstrip("/")
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),  # servers drop idle ones after 5 s
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=30),  # the caller decides how long to wait
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            max_line_size=_LONGEST_HEADER,
            max_field_size=_LONGEST_HEADER,
            skip_auto_headers=("accept", "accept-encoding", "content-type", "user-agent"),
            proxy=_outbound_proxy(root),
        )

    def url(self, request: Request) -> str:
        path, query = (request.scope[part].decode("latin-1") for part in ("raw_path", "query_string"))
        # People copy a base URL that ends in /v1 into both places.
        root = self._root.removesuffix("/v1") if path.startswith("/v1/") else self._root
        return f"{root}{path}?{query}" if query else f"{root}{path}"

    async def send(self, request: Request, outgoing: Outgoing[bytes]) -> UpstreamResponse:
        headers = [(name, outgoing.header(name, value)) for name, value in _headers(request)]
        return await self._request(request.method, self.url(request), headers, outgoing.messages)

    def send_borrowed(
        self, request: Request, loop: asyncio.AbstractEventLoop, timeout: float, url: str, body: bytes
    ) -> Answered:
        """Send the memory agent's call with the caller's own key, from a review's thread."""
        headers = lendable(_headers(request))

        async def call() -> Answered:
            async with asyncio.timeout(timeout):
                reply = await self._request("POST", url, headers, body)
                said = {name.decode("latin-1"): value.decode("latin-1") for name, value in reply.headers}
                return Answered(reply.status, await reply.read(), said)

        try:
            return asyncio.run_coroutine_threadsafe(call(), loop).result()
        except TimeoutError:
            raise ModelError(f"the caller's model timed out after {timeout:g} s", timed_out=True) from None
        except UpstreamError as error:
            raise ModelError(f"cannot reach the upstream: {error}") from None
        except (RuntimeError, CancelledError) as error:  # the proxy is stopping
            raise ModelError(f"cannot reach the upstream: {type(error).__name__}") from None

    async def close(self) -> None:
        await self._session.close()

    async def _request(
        self, method: str, url: str, headers: list[tuple[str, str]], body: bytes
    ) -> UpstreamResponse:
        target = URL(url, encoded=True)
        with _as_upstream_error():
            response = await self._session.request(
                method, target, headers=headers, data=body or None, allow_redirects=False
            )
        return UpstreamResponse(response)


@contextmanager
def _as_upstream_error() -> Iterator[None]:
    """Turn aiohttp's errors into an UpstreamError that names only their types.

    Their messages quote headers, URLs and pieces of the answer, and masking would miss a key that is cut
    short.
    """
    try:
        yield
    except aiohttp.ClientConnectorError as error:  # this one names only the host and the reason
        raise UpstreamError(str(error)) from None
    except (aiohttp.ClientError, HttpProcessingError, OSError) as error:
        raise UpstreamError(" from ".join(dict.fromkeys(_kinds(error)))) from None


def _kinds(error: BaseException | None) -> Iterator[str]:
    while error:
        yield type(error).__name__
        error = error.__cause__


def _outbound_proxy(root: str) -> str | None:
    """Return the proxy that HTTPS_PROXY or a like variable names for the upstream.

    aiohttp's own `trust_env` is not used, because it would also add a login from .netrc to each call.
    """
    parts = urlsplit(root)
    return None if proxy_bypass(parts.hostname or "") else getproxies().get(parts.scheme)


def _headers(request: Request) -> list[tuple[str, str]]:
    kept = ((n, v) for n, v in _end_to_end(request.scope["headers"]) if n not in _SET_ANEW)
    return [(n.decode(), v.decode(errors="replace")) for n, v in kept if not n.startswith(b"x-memagent-")]


def _end_to_end(headers: Iterable[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    return [(name.lower(), value) for name, value in headers if name.lower() not in _HOP_BY_HOP]
