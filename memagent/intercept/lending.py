"""Send the memory agent's call through the agent's own HTTP client, from a review's thread."""

import asyncio
import copy
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from typing import Any

from ..errors import ModelError
from ..models.borrowed import Answered, lendable
from .signing import Signer
from .streams import library_of

_SDKS_OWN_CLIENT = "AsyncHttpxClientWrapper"  # what both SDKs make when they are given none


class Lending:
    """It outlives the request, so it keeps the request's headers and nothing of its body."""

    def __init__(
        self,
        client: Any,
        send: Callable[..., Any],
        request: Any,
        options: dict[str, Any],
        timeout: float,
        signer: Signer | None,
    ) -> None:
        """`send` takes a client and a request, and passes us by."""
        self._client, self._send, self._timeout = client, send, timeout
        self._signer = signer
        self._options = options | {"stream": False}
        self._headers = lendable(request.headers.items())
        self._library = library_of(request)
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
        """Through the client's own transport, which may be a proxy or a filter that no call may go round."""
        if type(self._client).__name__ == _SDKS_OWN_CLIENT:
            with self._library.Client() as client:
                return client.send(request)
        reopened = copy.copy(self._client)
        reopened._state = type(reopened._state).UNOPENED
        request.headers["connection"] = "close"  # leave nothing open in a pool that its owner has closed
        if hasattr(reopened, "aclose") and not (self._loop and self._loop.is_running()):
            return asyncio.run(self._send(reopened, request, **self._options))
        return self._through(reopened, request)
