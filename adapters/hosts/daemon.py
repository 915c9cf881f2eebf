"""The process that keeps runs in memory between hooks. `client.py` starts it, with a listening socket.

It exits when it is idle, when its socket is deleted, and when memagent's code changes. The next daemon finds
all that it needs in the store and the transcripts.
"""

import json
import logging
import os
import select
import signal
import socket
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from os import fsdecode
from pathlib import Path

from memagent._support.faults import cause_of
from memagent._support.lifecycle import Lock
from memagent._support.log import logger
from memagent.errors import SettingsError
from memagent.models.fallback import Fallback
from memagent.wire.shapes import Json

from . import HOSTS, activity, project, settings_file
from .client import DEADLINE, HELLO, SHARED, WRONG_SETTING
from .hooks import HookAnswer, Hooks

IDLE_SECONDS = 600.0
_BETWEEN_LOOKS = 1.0
_FLUSH_WITHIN = 3.0


class Service(logging.Handler):
    """Answer one host's hooks, for any number of projects.

    It is also a handler of our log, so that each fault reaches the next hook and `doctor`.
    """

    def __init__(self, arguments: Sequence[str]) -> None:
        super().__init__(logging.WARNING)
        self._host, self._is_shared = HOSTS[arguments[0]], SHARED in arguments
        self._flags = project.flags_in([word for word in arguments[1:] if word != SHARED])
        self._projects: dict[Path, Hooks] = {}
        self._opening = Lock()
        self._faults: deque[str] = deque(maxlen=20)

    @property
    def is_behind(self) -> bool:
        return any(hooks.is_behind for hooks in list(self._projects.values()))

    def emit(self, record: logging.LogRecord) -> None:
        self._faults.append(record.getMessage())

    def serve(self, request: bytes, send: Callable[[bytes], object]) -> None:
        """Answer one hook's request through `send`.

        A request has three parts, separated by NUL bytes: the project's folder if the host names one, the
        hook's working folder, and the event.
        """
        named, here, event = request.split(b"\0", 2)
        folder, name, answer = Path(fsdecode(here), fsdecode(named)), "", HookAnswer({})
        try:
            given = json.loads(event)
            name = str(given.get("hook_event_name", ""))
            folder = folder if named else folder / given.get("cwd", "")
            if not (self._is_shared and settings_file.has_personal_hook(self._host, folder)):
                answer = self._answer(given, folder)
        except SettingsError as error:
            logger().warning(WRONG_SETTING, cause=cause_of(error))
            if self._host.events.get(name) == "prompt":
                answer = HookAnswer({"systemMessage": f"memagent is off: {cause_of(error)}"})
        except Exception as error:
            logger().warning("hook fault", cause=cause_of(error))
        faults = self._take_faults()
        activity.note(self._host, folder, name, faults)
        try:
            send("\n".join([json.dumps(answer.output) if answer.output else "", *faults, ""]).encode())
        except OSError:
            answer.cancel()

    def _answer(self, given: Json, folder: Path) -> HookAnswer:
        with self._opening:
            if not (hooks := self._projects.get(home := project.main_checkout(folder))):
                hooks = self._projects[home] = Hooks(self._host, project.settings_for(folder, self._flags))
        deadline = hooks.sidecar.services.deadline().at_most(DEADLINE)
        answer = hooks.answer(given, folder, deadline)
        if not hooks.is_behind:  # store the hook's steps before it ends, in case the daemon is killed
            hooks.sidecar.store.flush(min(deadline.for_store, _FLUSH_WITHIN))
        if isinstance(agent := hooks.sidecar.agent, Fallback) and (notice := agent.take_notice()):
            lines = [notice, answer.output.get("systemMessage", "")]
            return answer._replace(output=answer.output | {"systemMessage": "\n".join(lines).strip()})
        return answer

    def _take_faults(self) -> list[str]:
        faults = []
        with suppress(IndexError):
            while True:
                faults.append(self._faults.popleft())
        return faults


class Daemon:
    def __init__(self, service: Service, listener: socket.socket, path: Path) -> None:
        self._service, self._listener = service, listener
        self._path, self._socket = path, _version(path)
        files = [module.__file__ for name, module in list(sys.modules.items()) if name.startswith("memagent")]
        self._code = {file: _version(file) for file in (__file__, *files) if file}
        self._serving: list[threading.Thread] = []
        self._last_used = time.monotonic()
        self.asked_to_leave = False

    def run(self) -> None:
        self._path.with_suffix(".pid").write_text(str(os.getpid()))
        while not self.asked_to_leave and _version(self._path) == self._socket:
            self._serving = [thread for thread in self._serving if thread.is_alive()]
            if select.select([self._listener], [], [], _BETWEEN_LOOKS)[0]:
                if any(_version(file) != version for file, version in self._code.items()):
                    break
                self._serving.append(threading.Thread(target=self._serve, args=self._listener.accept()[:1]))
                self._serving[-1].start()
            if self._serving or self._service.is_behind:
                self._last_used = time.monotonic()
            elif time.monotonic() - self._last_used > IDLE_SECONDS:
                break
        if _version(self._path) == self._socket:  # otherwise the files belong to a newer daemon
            for suffix in (".pid", ".log", ".socket"):
                self._path.with_suffix(suffix).unlink(missing_ok=True)
        self._listener.close()
        for thread in self._serving:
            thread.join()

    def _serve(self, line: socket.socket) -> None:
        with line, suppress(OSError, ValueError):  # the hook may be killed before it sends its request
            line.settimeout(DEADLINE)
            line.sendall(HELLO)
            self._service.serve(b"".join(iter(lambda: line.recv(65536), b"")), line.sendall)


def _version(path: str | Path) -> tuple[int, int] | None:
    with suppress(OSError):
        found = os.stat(path)  # noqa: PTH116  pathlib is too slow for a hundred calls before each hook
        return found.st_ino, found.st_mtime_ns
    return None


def main(name: str, *arguments: str) -> None:
    """Run the daemon on the socket `name`. With no name, answer the one request on standard input."""
    service = Service(arguments)
    logging.getLogger("memagent").addHandler(service)
    if not name:
        service.serve(sys.stdin.buffer.read(), sys.stdout.buffer.write)
        return
    daemon = Daemon(service, socket.socket(fileno=os.dup(0)), Path(f"{name}.socket").absolute())
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signal.signal(signal.SIGTERM, lambda *_: setattr(daemon, "asked_to_leave", True))
    daemon.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
