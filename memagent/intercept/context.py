"""Track which sidecar, if any, the code that is running now belongs to."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from contextvars import ContextVar
from typing import Any, NamedTuple

from ..runtime.registry import Caller
from ..sidecar import Sidecar


class Route(NamedTuple):
    sidecar: Sidecar
    caller: Caller


Find = Callable[[], Route | None]  # It is called only for a request that may be a model call.

ROUTE: ContextVar[Route | None] = ContextVar("memagent_route", default=None)
SKIPPING: ContextVar[bool] = ContextVar("memagent_skipping", default=False)
_MET: ContextVar[bool] = ContextVar("memagent_met", default=False)


class Setting:
    """Sets a context variable. Unlike `@contextmanager`, it leaves the host's exceptions as they are."""

    def __init__(self, variable: ContextVar[Any], value: object) -> None:
        self._variable, self._value = variable, value

    def __enter__(self) -> None:
        self._token = self._variable.set(self._value)

    def __exit__(self, *_exception: object) -> None:
        with suppress(ValueError):  # an abandoned coroutine is closed from some other context
            self._variable.reset(self._token)


def met() -> AbstractContextManager[None]:
    """Let the requests inside the block pass unchanged, because a sidecar is already handling their call."""
    return Setting(_MET, True)


def skipping() -> bool:
    return SKIPPING.get() or _MET.get()


def pinning() -> list[Sidecar]:
    """Return the sidecars of this process that hold a pinned reminder."""
    sidecars = (reference() for reference in Sidecar.alive.valuerefs())
    return [sidecar for sidecar in sidecars if sidecar and sidecar.services.pins.in_use]


def current() -> Route | None:
    """Return the route of the decorated call that is running, if any.

    Inside `skip()` and outside a decorated call, return a route to any sidecar that holds pins.
    """
    if _MET.get():
        return None
    if (route := ROUTE.get()) or not SKIPPING.get():
        return route
    return next((Route(sidecar, Caller(only_pins=True)) for sidecar in pinning()), None)


def route_of(find: Find) -> Route | None:
    """Return the route for a request that may be a model call. Inside `skip()`, it only restores pins."""
    if _MET.get() or not (route := find()):
        return None
    return Route(route.sidecar, Caller(only_pins=True)) if SKIPPING.get() else route


def mark_handled() -> None:
    """Tell an enclosing decorated call that another sidecar handles its model calls, so it does not warn."""
    if outer := ROUTE.get():
        outer.caller.requests += 1
