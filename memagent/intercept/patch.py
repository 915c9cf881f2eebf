"""Patch the libraries that send model calls, so that those of a decorated call reach its sidecar.

We patch classes, since SDKs copy their clients and harnesses make their own where we cannot see them. A
library that is not yet loaded is patched when it is imported.
"""

import importlib
import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Any

from .._support.faults import cause_of
from .._support.lifecycle import Lock
from .._support.log import logger
from . import boto, dspy, genai, signing, transport, unread
from .context import ROUTE, SKIPPING, Route, Setting, pinning

_PATCHES: dict[str, Callable[[Any], None]] = {
    "httpx": transport.patch,
    "httpx2": transport.patch,
    "botocore.client": boto.patch,
    "botocore.auth": signing.patch,
    "google.genai._api_client": genai.patch,
    "dspy._vendor.lm15.transports": dspy.patch,
    "requests.sessions": unread.patch_requests,
    "aiohttp.client": unread.patch_aiohttp,
    "urllib.request": unread.patch_urllib,
    "websockets.client": unread.patch_websockets,
}
_FOR_WRAP = ("botocore.auth", "websockets.client")  # These two patches only observe, and change no request.
_PATCHING = Lock()
_patched: set[str] = set()


def routed(route: Route | None) -> AbstractContextManager[None]:
    """Send the model calls inside the `with` block to this route's sidecar."""
    _patch(_PATCHES)
    return Setting(ROUTE, route)


def skip() -> AbstractContextManager[None]:
    """Let the model calls inside the block, such as a judge's, pass unrecorded and with no new reminder.

    A call that carries signed thinking still gets the reminders to which that thinking is bound.
    """
    if pinning():
        _patch(_PATCHES)
    return Setting(SKIPPING, True)


def prepare_wrap() -> None:
    _patch(_FOR_WRAP)


def _patch(modules: Iterable[str]) -> None:
    if _patched.issuperset(modules):
        return
    from wrapt import register_post_import_hook

    with _PATCHING:
        for name in (name for name in modules if name not in _patched):
            if name in sys.modules or name.startswith("httpx"):
                # The import waits for any other thread that is importing the module.
                with suppress(ImportError):
                    importlib.import_module(name)
            register_post_import_hook(partial(_apply, name), name)
            _patched.add(name)


def _apply(name: str, module: Any) -> None:
    try:
        _PATCHES[name](module)
    except Exception as error:  # An exception here would make the host's import fail.
        logger().warning(
            "this version of a library cannot be patched, so its model calls pass unread. Use the proxy",
            module=name,
            cause=cause_of(error),
        )
