"""Answer one host's hook commands, for any number of projects."""

import json
import logging
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from os import fsdecode
from pathlib import Path

from memagent._support.faults import cause_of
from memagent._support.lifecycle import Lock
from memagent._support.log import logger
from memagent.errors import SettingsError
from memagent.wire.shapes import Json

from . import HOSTS, activity, project
from .client import DEADLINE
from .hooks import HookAnswer, Hooks

_FLUSH_WITHIN = 3.0


class Service(logging.Handler):
    """It is also a handler of our log, so that each fault reaches the next hook and `doctor`."""

    def __init__(self, arguments: Sequence[str]) -> None:
        super().__init__(logging.WARNING)
        self._host, self._flags = HOSTS[arguments[0]], flags_in(arguments[1:])
        self._projects: dict[Path, Hooks] = {}
        self._opening = Lock()
        self._faults: deque[str] = deque(maxlen=20)

    @property
    def is_behind(self) -> bool:
        return any(hooks.is_behind for hooks in list(self._projects.values()))

    def emit(self, record: logging.LogRecord) -> None:
        self._faults.append(record.getMessage())

    def serve(self, request: bytes, send: Callable[[bytes], object]) -> None:
        """A request is the project's folder if the host names one, the hook's own folder, and the event."""
        named, here, event = request.split(b"\0", 2)
        folder, name, answer = Path(fsdecode(here), fsdecode(named)), "", HookAnswer({})
        try:
            given = json.loads(event)
            name = str(given["hook_event_name"])
            folder = folder if named else folder / given.get("cwd", "")
            answer = self._answer(given, folder)
        except Exception as error:
            logger().warning("hook fault", cause=cause_of(error))
            if isinstance(error, SettingsError) and self._host.events.get(name) == "prompt":
                answer = HookAnswer({"systemMessage": f"memagent is off: {cause_of(error)}"})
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
        if not hooks.is_behind:  # what a hook has seen is stored by the time it ends, whatever becomes of us
            hooks.sidecar.store.flush(min(deadline.for_store, _FLUSH_WITHIN))
        return answer

    def _take_faults(self) -> list[str]:
        faults = []
        with suppress(IndexError):
            while True:
                faults.append(self._faults.popleft())
        return faults


def flags_in(arguments: Sequence[str]) -> dict[str, str]:
    """`--max-chars=200`, `--every 2` and `--shadow`, as the settings `max_chars`, `every` and `shadow`."""
    flags, name = {}, ""
    for argument in arguments:
        if argument.startswith("--"):
            name, equals, value = argument[2:].partition("=")
            argument = value if equals else "true"
        flags[name.replace("-", "_")] = argument
    return flags
