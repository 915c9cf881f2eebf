"""Threads, locks, the end of the process and forks. No other module has an exit hook or a fork hook."""

import atexit
import contextvars
import os
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import cache
from typing import TypeVar

from .log import logger

FORK_WITHIN = 10.0  # seconds for which a fork waits for our threads

_locks: "weakref.WeakSet[Lock]" = weakref.WeakSet()
_at_exit: list[tuple[int, Callable[[float], object]]] = []
_before_fork: list[Callable[[], object]] = []
_in_child: list[Callable[[], object]] = []
_spawned: set[int] = set()  # the ids of the threads that `spawn` started
_unforkable: set[int] = set()  # the threads that are inside `no_fork`
_gate = threading.RLock()  # held by a thread that is forking
T = TypeVar("T")


async def off_loop(work: Callable[[], T], if_cancelled: Callable[[T], object] | None = None) -> T:
    """Run `work` in a thread, so that the event loop does not wait for it.

    A cancelled caller leaves at once. The work goes on, and `if_cancelled` gets its result instead.
    """
    from anyio import CapacityLimiter, to_thread

    done: Future[T] = Future()
    try:
        # Each call has its own limiter, so that runs which wait for a review neither queue nor use up the
        # host's threads.
        await to_thread.run_sync(
            lambda: done.set_result(work()), abandon_on_cancel=True, limiter=CapacityLimiter(1)
        )
    except BaseException:
        if if_cancelled:
            done.add_done_callback(lambda _: if_cancelled(done.result()))
        raise
    return done.result()


class Lock:
    """A re-entrant lock that a forked child finds unlocked, unless the thread that forked holds it."""

    __slots__ = ("__weakref__", "_lock")

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _locks.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def _free(self) -> None:
        if self._lock.acquire(blocking=False):
            self._lock.release()
        else:
            self._lock = threading.RLock()


def spawn(name: str, work: Callable[[], object]) -> None:
    """Run `work` in a daemon thread. Raises RuntimeError if none can be started, as at exit from 3.12 on."""

    def run() -> None:
        _spawned.add(threading.get_ident())
        try:
            # In an empty context, the calls of `work` can never be taken for the agent's.
            contextvars.Context().run(work)
        finally:
            _spawned.discard(threading.get_ident())

    if "multiprocessing.util" in sys.modules and sys.modules["multiprocessing"].parent_process():
        _finish_with_worker(os.getpid())
    threading.Thread(target=run, name=name, daemon=True).start()


def at_exit(work: Callable[[float], object], *, order: int) -> None:
    """Register `work` to run at exit.

    It gets the monotonic time at which the exit began. A lower `order` goes first.
    """
    _at_exit.append((order, work))


def finish(since: float | None = None) -> None:
    """Run the exit hooks now, for a host that cannot wait until exit. This may be called more than once."""
    since = time.monotonic() if since is None else since
    for _, work in sorted(_at_exit, key=lambda pair: pair[0]):
        _shielded("at exit", work, since)


def before_fork(work: Callable[[], object]) -> None:
    """Register `work` to run before a fork.

    It must not block. It runs once no thread is inside `no_fork`, and not at all if a thread stays there too
    long.
    """
    _before_fork.append(work)


def in_child(work: Callable[[], object]) -> None:
    """Register `work` to run in a forked child, once each `Lock` is free. It must not start a thread."""
    _in_child.append(work)


@contextmanager
def no_fork() -> Iterator[None]:
    """Make any fork wait for this block to end, up to `FORK_WITHIN`. Enter it before taking a lock."""
    thread = threading.get_ident()
    if thread in _unforkable:
        yield
        return
    try:
        with _gate:
            _unforkable.add(thread)
        yield
    finally:
        _unforkable.discard(thread)


def in_pool_worker() -> bool:
    """Say whether this is a `multiprocessing.Pool` worker, which may be killed as soon as a task returns."""
    module = sys.modules.get("multiprocessing.process")
    return module is not None and "PoolWorker" in module.current_process().name


@cache
def _finish_with_worker(_pid: int) -> None:
    """Have the exit hooks run when this `multiprocessing` worker ends.

    Such a worker leaves by `os._exit`, so `atexit` never runs there.
    """
    from multiprocessing.util import Finalize

    Finalize(None, finish, exitpriority=100)  # before the worker's own queues and pools are closed


def _shielded(when: str, work: Callable[..., object], *arguments: object) -> None:
    try:
        work(*arguments)
    except Exception as error:  # The other hooks must still run.
        logger().warning("lifecycle fault", when=when, cause=repr(error))


def _importing() -> bool:
    """Say whether one of our threads is importing a module.

    A forked child would wait for ever for that import to end.
    """
    frames = sys._current_frames()
    return any(
        frame.f_code.co_filename.startswith("<frozen importlib")
        for thread in (_spawned - {threading.get_ident()}) & frames.keys()
        for frame, _ in traceback.walk_stack(frames[thread])
    )


def _prepare_fork() -> None:
    end = time.monotonic() + FORK_WITHIN
    _gate.acquire()

    def wait_while(busy: Callable[[], object]) -> None:
        while busy() and time.monotonic() < end:
            time.sleep(0.005)

    wait_while(lambda: _unforkable - {threading.get_ident()})
    for work in () if _unforkable else _before_fork:
        _shielded("before a fork", work)
    wait_while(_importing)  # This comes last, since nothing keeps a thread from beginning another import.


def _resume_parent() -> None:
    _gate.release()


def _start_child() -> None:
    global _gate
    _gate = threading.RLock()
    for threads in (_spawned, _unforkable):
        threads.intersection_update({threading.get_ident()})
    for lock in list(_locks):
        lock._free()
    for work in _in_child:
        _shielded("after a fork", work)


atexit.register(finish)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_prepare_fork, after_in_parent=_resume_parent, after_in_child=_start_child)


def interrupted(error: BaseException | None) -> bool:
    """Say whether the host is being stopped or cancelled, and so must not be made to wait for anything."""
    if not isinstance(error, GeneratorExit):
        return not isinstance(error, Exception | None)
    # A generator is also closed when its reader has merely seen enough.
    import asyncio

    with suppress(RuntimeError):  # there is no event loop
        return bool((task := asyncio.current_task()) and task.cancelling())
    return False
