"""The decorator and `wrap`, which send the model calls of a function or a client to a sidecar.

The calls themselves are met in `transport.py`, and made in `runtime/model_call.py`.
"""

import copy
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from dataclasses import replace
from functools import partial, wraps
from typing import Any, TypeVar, Unpack, cast, overload
from urllib.parse import urlsplit

from .._support.lifecycle import interrupted, off_loop
from ..errors import SettingsError
from ..runtime.active_run import ActiveRun
from ..settings import Options, Settings
from ..sidecar import Sidecar
from . import boto, genai, patch, transport, unread
from .context import Find, Route, mark_handled

F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C")


@overload
def with_memory(function: F, /, **settings: Unpack[Options]) -> F: ...
@overload
def with_memory(**settings: Unpack[Options]) -> Callable[[F], F]: ...
def with_memory(function: Any = None, /, **settings: Unpack[Options]) -> Any:
    """Give a memory agent to the model calls that a function makes. See docs/settings.md."""
    sidecar = Sidecar.of(Settings.load(**settings))
    return partial(_decorate, sidecar) if function is None else _decorate(sidecar, function)


def wrap(client: C, /, **settings: Unpack[Options]) -> C:
    """Return a copy of a provider's client whose calls have a memory agent, from any thread."""
    sidecar = Sidecar.of(Settings.load(**settings))
    sidecar.settings.check_names()

    def route() -> Route:
        mark_handled()
        return Route(sidecar, sidecar.caller())

    twin = _copy_with_memory(client, route)
    patch.prepare_wrap()
    unread.expect(_host_of(client), sidecar)
    return cast(C, twin)


class _DecoratedCall:
    """One call of a decorated function. A generator enters it anew for each item."""

    def __init__(self, sidecar: Sidecar, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._name = name
        mark_handled()
        self.route = Route(sidecar, replace(sidecar.caller(*args, **kwargs), runs={}))

    def end(self, error: BaseException | None = None) -> None:
        if interrupted(error):  # The closing review then comes when the run goes idle, or at exit.
            return
        sidecar, caller = self.route
        if caller.runs:
            ActiveRun.close(*caller.runs.values(), finished=False)
        if not caller.requests and not sidecar.settings.disabled:
            sidecar.faults.warn_once(
                "a function made no model call that the decorator could see. "
                "If it calls the model from another thread, use memagent.wrap(client); "
                "if from another process, use `memagent serve`. A call over gRPC cannot be read",
                function=self._name,
            )

    async def aend(self, error: BaseException | None = None) -> None:
        if not interrupted(error):
            await off_loop(self.end)


def _decorate(sidecar: Sidecar, function: Any) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(_decorate(sidecar, function.__func__))
    if not callable(function) or inspect.isclass(function):
        raise SettingsError(
            f"with_memory decorates a function and takes settings by name; it got {function!r}"
        )
    begin = partial(_DecoratedCall, sidecar, getattr(function, "__qualname__", repr(function)))

    def plain(*args: Any, **kwargs: Any) -> Any:
        call = begin(args, kwargs)
        try:
            with patch.routed(call.route):
                result = function(*args, **kwargs)
        except BaseException as error:
            call.end(error)
            raise
        # Another decorator, or `__call__`, may hide that the work is still to come.
        if drive := next((drive for is_kind, drive in _DEFERRED if is_kind(result)), None):
            return drive(call, result)
        call.end()
        return result

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        return await _awaited(begin(args, kwargs), function(*args, **kwargs))

    def generator(*args: Any, **kwargs: Any) -> Any:
        return (yield from _iterated(begin(args, kwargs), function(*args, **kwargs)))

    if inspect.isasyncgenfunction(function):
        return wraps(function)(_async_generator(lambda *a, **k: (begin(a, k), function(*a, **k))))
    if inspect.iscoroutinefunction(function):
        return wraps(function)(coroutine)
    return wraps(function)(generator if inspect.isgeneratorfunction(function) else plain)


async def _awaited(call: _DecoratedCall, coroutine: Any) -> Any:
    try:
        with patch.routed(call.route):
            result = await coroutine
    except Exception:  # a task that is cancelled or closed must not wait for anything
        await call.aend()
        raise
    await call.aend()
    return result


def _iterated(call: _DecoratedCall, generator: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    resume: Callable[[], Any] = generator.__next__
    try:
        while True:
            try:
                with patch.routed(call.route):
                    item = resume()
            except StopIteration as stop:
                call.end()
                return stop.value
            try:
                resume = partial(generator.send, (yield item))
            except BaseException as thrown:
                resume = partial(generator.throw, thrown)
    except BaseException as error:
        call.end(error)
        raise


def _async_generator(
    start: Callable[..., tuple[_DecoratedCall, Any]],
) -> Callable[..., AsyncGenerator[Any, Any]]:
    """Make an async generator function that runs a decorated one with the call's route set.

    This is a factory because an async generator cannot delegate to another, as `yield from` does.
    """

    async def iterated(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        call, generator = start(*args, **kwargs)
        resume = generator.__anext__
        try:
            while True:
                try:
                    with patch.routed(call.route):
                        item = await resume()
                except StopAsyncIteration:
                    break
                try:
                    resume = partial(generator.asend, (yield item))
                except BaseException as thrown:
                    resume = partial(generator.athrow, thrown)
        except BaseException as error:
            await call.aend(error)
            raise
        await call.aend()

    return iterated


_DEFERRED: list[tuple[Any, Any]] = [
    (inspect.iscoroutine, _awaited),
    (inspect.isgenerator, _iterated),
    (inspect.isasyncgen, _async_generator(lambda call, generator: (call, generator))),
]


def _copy_with_memory(client: Any, find: Find) -> Any:
    """Copy a client so that its calls reach the sidecar that `find` returns."""
    packages = {kind.__module__.partition(".")[0] for kind in type(client).__mro__}
    http = getattr(client, "_client", None)
    if hasattr(client, "with_options") and hasattr(http, "send"):
        return client.with_options(http_client=transport.tapped(http, find))
    if "ollama" in packages and hasattr(http, "send"):
        twin = copy.copy(client)
        twin._client = transport.tapped(http, find)
        return twin
    if "google" in packages and hasattr(getattr(client, "_api_client", None), "_httpx_client"):
        return genai.tapped(client, find)
    if "aiobotocore" in packages:
        raise SettingsError("wrap cannot serve aiobotocore: use boto3 in a thread, or AsyncAnthropicBedrock")
    if "botocore" in packages and hasattr(client, "_make_request"):
        if (service := client.meta.service_model.service_name) != boto.SERVICE:
            raise SettingsError(f"wrap takes boto3's client for {boto.SERVICE}, not the one for {service}")
        return boto.tapped(client, find)
    raise SettingsError(
        f"wrap takes an openai, anthropic, google-genai, boto3 or ollama client, not {type(client).__name__}"
    )


def _host_of(client: Any) -> str:
    """Return the server's name, by which the client's WebSockets are recognised."""
    options = getattr(getattr(client, "_api_client", None), "_http_options", client)
    return urlsplit(str(getattr(options, "base_url", ""))).hostname or ""
