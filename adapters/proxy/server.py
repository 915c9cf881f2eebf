"""Run the proxy until a signal comes, and then finish its reviews and writes."""

import asyncio
import ipaddress
import signal
import socket
import time
from collections.abc import Callable
from types import FrameType
from urllib.parse import urlsplit

import uvicorn

from memagent._support import lifecycle
from memagent._support.lifecycle import off_loop
from memagent._support.masking import mask
from memagent.errors import SettingsError
from memagent.settings import Settings
from memagent.sidecar import Sidecar

from .app import Proxy
from .upstream import Upstream

_GRACE_SECONDS = 10


class _ProxyServer(uvicorn.Server):
    signalled: float | None = None  # when the signal came; the waits for requests and reviews start then

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self.signalled = self.signalled or time.monotonic()
        super().handle_exit(sig, frame)


def serve(
    settings: Settings, root: str, host: str, port: int, token: str, announce: Callable[[str], None]
) -> None:
    _check_root(root)
    sidecar = Sidecar.of(settings)
    with _listen(host, port, token) as listener:
        # Create the store now. If the first request had to, another proxy on the same store would not find
        # that run in time.
        with sidecar.faults.shield("store"):
            sidecar.store.check()
        address, port = listener.getsockname()[:2]
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        # uvicorn raises the signal again once it has stopped. That must not end the process before we have.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: None)
        with asyncio.Runner(loop_factory=_new_loop) as runner:
            runner.run(_serve(sidecar, root, token, listener, lambda: announce(url)))


async def _serve(
    sidecar: Sidecar, root: str, token: str, listener: socket.socket, announce: Callable[[], None]
) -> None:
    upstream = Upstream(root)
    config = uvicorn.Config(
        Proxy(sidecar, upstream, token),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,  # a URL can hold a key
        server_header=False,
        date_header=False,
        proxy_headers=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    asyncio.get_running_loop().call_soon(announce)  # announce only once uvicorn handles the signals
    try:
        await (server := _ProxyServer(config)).serve([listener])
        await off_loop(lambda: lifecycle.finish(server.signalled))  # borrowed reviews still need the upstream
    finally:
        await upstream.close()


def _new_loop() -> asyncio.AbstractEventLoop:
    try:
        import uvloop
    except ImportError:  # Windows
        return asyncio.new_event_loop()
    return uvloop.new_event_loop()


def _check_root(root: str) -> None:
    try:
        parts = urlsplit(root)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or parts.query or parts.fragment or parts.username:
        raise SettingsError(
            f"upstream={mask(root)!r}: write a plain http or https root, such as https://api.openai.com"
        )


def _listen(host: str, port: int, token: str) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not token and not ipaddress.ip_address(address[0]).is_loopback:
            raise SettingsError(f"listening on {host} needs a token: set MEMAGENT_PROXY_TOKEN")
        listener = socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        raise SettingsError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
