"""What tests of a host need: processes of their own, a review that hangs, and a call cancelled in it."""

import asyncio
import re
import subprocess
import sys
import textwrap
import threading
import time
import traceback
from contextlib import contextmanager
from pathlib import Path

from loopback import SILENT, Say
from loops import REMINDING

HANG = 60  # seconds after which something that should happen is taken to hang
AT_ONCE = 5  # the same, for what needs no more than a few turns of an event loop
NEVER = 600  # a deadline that no test waits out


@contextmanager
def process(*arguments):
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as started:
        try:
            yield started
        finally:
            started.kill()


def program(source):
    """A host's process. It can import the modules beside this one."""
    path = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r})\n"
    Path("host.py").write_text(path + textwrap.dedent(source))
    return process("host.py")


def output_of(source):
    with program(source) as host:
        output, log = host.communicate(timeout=HANG)
    assert host.returncode == 0, log
    return output


@contextmanager
def proxy(provider, **settings):
    """The process of `memagent serve`. Like a provider, it has a `root` and a `url`."""
    flags = [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in settings.items()
    ]
    with process("-m", "memagent", "serve", "--upstream", provider.root, "--port", 0, *flags) as served:
        served.root = next(found[1] for line in served.stderr if (found := re.search(r"at (http\S+)", line)))
        served.url = f"{served.root}/v1"
        yield served


def _is_off_loop(frame):
    return any("off_loop.<locals>" in caller.f_code.co_qualname for caller, _ in traceback.walk_stack(frame))


class HangingReview:
    """The first review that decides hangs until `provider.released` is set, and then reminds."""

    def __init__(self, provider):
        self.begun = threading.Event()
        self._provider = provider
        provider.memory = self._answer

    def _answer(self, seen):
        if self.begun.is_set() or "The decision comes later" in seen.text:
            return Say(calls=[SILENT])
        self.begun.set()
        self._provider.released.wait()
        return REMINDING

    async def cancel(self, call, within=AT_ONCE):
        """Cancels `call` once this review has begun, and says whether it ended while the review hung."""
        task = asyncio.ensure_future(call)
        try:
            assert await asyncio.to_thread(self.begun.wait, HANG), f"no review began: {task}"
            task.cancel()
            await asyncio.wait([task], timeout=within)
            return task.cancelled()
        finally:
            if not task.done():
                self._provider.released.set()
                await asyncio.wait([task], timeout=HANG)

    def finish(self, stored, settle, stop=lambda: None):
        """Lets the review end, and returns its run once nothing is left to change that.

        `stop` ends a host whose event loop outlives the call.
        """
        self._provider.released.set()
        end = time.monotonic() + HANG
        while not any(review.reminder for run in stored() for review in run.reviews):
            assert time.monotonic() < end, "the review was never stored"
            time.sleep(0.02)  # a store gives no event, and its writer may be another process
        settle()
        stop()
        # A cancelled call may have left its wait behind in a thread, which ends after its event loop.
        while any(map(_is_off_loop, sys._current_frames().values())):
            assert time.monotonic() < end, "the cancelled call never ended"
            time.sleep(0.02)
        (run,) = [run for run in stored() if run.reviews]
        return run
