"""Which sidecar, if any, the code that is running now belongs to."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from contextvars import ContextVar
from typing import Any, NamedTuple

from ..runtime.registry import Caller
from ..sidecar import Sidecar


class Route(NamedTuple):
    sidecar: Sidecar
    caller: Caller


Find = Callable[[], Route | None]  # is asked only about a request that may be a model call

ROUTE: ContextVar[Route | None] = ContextVar("memagent_route", default=None)
_SKIPPING: ContextVar[bool] = ContextVar("memagent_skipping", default=False)


class Setting:
    """Sets a context variable. Unlike `@contextmanager`, it leaves the host's exceptions as they are."""

    def __init__(self, variable: ContextVar[Any], value: object) -> None:
        self._variable, self._value = variable, value

    def __enter__(self) -> None:
        self._token = self._variable.set(self._value)

    def __exit__(self, *_exception: object) -> None:
        with suppress(ValueError):  # an abandoned coroutine is closed from some other context
            self._variable.reset(self._token)


def skip() -> AbstractContextManager[None]:
    """Let the model calls inside pass untouched and unrecorded, such as a judge's."""
    return Setting(_SKIPPING, True)


def skipping() -> bool:
    return _SKIPPING.get()


def current() -> Route | None:
    """Return the route of the decorated call that is running, unless this code is inside `skip()`."""
    return None if _SKIPPING.get() else ROUTE.get()


def mark_handled() -> None:
    """Tell an enclosing decorated call that another sidecar handles its model calls, so it does not warn."""
    if outer := ROUTE.get():
        outer.caller.requests += 1
