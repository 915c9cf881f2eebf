"""The proxy's side of its client: pass an answer on, and keep the connection alive while one is held."""

import asyncio
from contextlib import suppress
from typing import Self

from starlette.types import Send

from memagent._support.log import logger
from memagent.intercept.streams import Tap

from .upstream import UpstreamError, UpstreamResponse

_SECONDS_OF_SILENCE = 0.5


class Downstream:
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

    def keep_alive(self, held: UpstreamResponse, ping: bytes) -> None:
        """Its status can be promised, since the client gets this reply unless a later one succeeds too."""
        if ping and held.decodable and not self._pinging:
            self._pinging = asyncio.create_task(self._ping(held, ping))

    async def relay(self, reply: UpstreamResponse, tap: Tap | None) -> None:
        try:
            self._ready.set()
            if self._pinging:
                await self._pinging
            if not self._begun:
                await self._head(reply.status, reply.headers)
            async for chunk in reply.chunks():
                if tap:
                    tap(chunk.plain)
                await self._body(chunk.plain if self._begun else chunk.raw)
            await self._send({"type": "http.response.body"})
        except UpstreamError as error:  # our answer stays unfinished, so that the client sees it broken too
            logger().warning("the upstream broke off its answer", cause=str(error))
        finally:
            reply.close()

    async def _ping(self, held: UpstreamResponse, ping: bytes) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._ready.wait(), _SECONDS_OF_SILENCE)
                return
            if not self._begun:
                self._begun, of_its_bytes = True, (b"content-length", b"content-encoding")
                await self._head(held.status, [pair for pair in held.headers if pair[0] not in of_its_bytes])
            await self._body(ping)

    async def _head(self, status: int, headers: list[tuple[bytes, bytes]]) -> None:
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def _body(self, content: bytes) -> None:
        await self._send({"type": "http.response.body", "body": content, "more_body": True})
