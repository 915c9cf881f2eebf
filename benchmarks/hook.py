"""The hooks that `memagent install claude` writes, with no flags, against a Python that does nothing."""

import json
import os
import random
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from memagent.adapters.hosts import HOSTS, settings_file

from .figures import Figure

_ROUNDS, _TARGET = 21, 4
_TASK = "Build it all. Never edit tests/."
_SHARED = "at a prompt, with --shared"
_KINDS = {"before a read": "cat src/part{}.c", "before a change": "make part{}"}


def measure() -> Iterator[Figure]:
    for steps in (10, 2000):
        with tempfile.TemporaryDirectory() as folder:
            session = _Session(Path(folder))
            try:
                yield from _measure(session, steps)
            finally:
                session.end()


def _measure(session: "_Session", steps: int) -> Iterator[Figure]:
    for _ in range(steps):
        session.write_result(session.write_call("make part{}"))
    first = session.hook("UserPromptSubmit", prompt="Go on.")
    while not session.is_checking():
        time.sleep(0.5)
    times: dict[str, list[float]] = {
        what: [] for what in (*_KINDS, "after a step", "at a prompt", _SHARED, "bare")
    }
    for _ in range(_ROUNDS):
        for what, command in _KINDS.items():
            call = session.write_call(command)
            times[what].append(session.hook("PreToolUse", **call))
            done = session.write_result(call)
            times["after a step"].append(session.hook("PostToolBatch", tool_calls=[done]))
            times["bare"].append(session.run(shlex.join([sys.executable, "-c", "pass"])))
        times["at a prompt"].append(session.hook("UserPromptSubmit", prompt="Go on."))
    session.install(shared=True)
    session.hook("UserPromptSubmit", prompt="Go on.")
    while not session.is_checking():
        time.sleep(0.5)
    times[_SHARED] = [session.hook("UserPromptSubmit", prompt="Go on.") for _ in range(_ROUNDS)]
    bare = statistics.median(times.pop("bare"))
    for what, taken in times.items():
        yield Figure(f"step {steps:,}: a hook {what}", statistics.median(taken), bare, "ms", _TARGET)
    note = "it starts the daemon"
    yield Figure(f"step {steps:,}: the first hook of all", first, bare, "ms", None, note=note)


class _Session:
    def __init__(self, folder: Path) -> None:
        self._folder, self._transcript = folder, folder / "transcript.jsonl"
        self._env = os.environ | {"XDG_RUNTIME_DIR": str(folder), "CLAUDE_PROJECT_DIR": str(folder)}
        self._env |= {"CLAUDE_CONFIG_DIR": str(folder / "home"), "PATH": str(Path(sys.executable).parent)}
        self.install(shared=False)
        self._words, self._steps, self._output = random.Random(0), 0, b""
        self._write("user", _TASK)

    def install(self, *, shared: bool) -> None:
        edit = settings_file.installing(HOSTS["claude"], self._folder / "settings.json", [], shared=shared)
        self._command: str = json.loads(edit.after)["hooks"]["Stop"][0]["hooks"][0]["command"]

    def run(self, command: str, stdin: bytes = b"") -> float:
        """Through a shell, as a host does it. In milliseconds."""
        started = time.perf_counter()
        self._output = subprocess.check_output(command, shell=True, input=stdin, env=self._env)
        return (time.perf_counter() - started) * 1000

    def hook(self, name: str, **fields: Any) -> float:
        event = {"hook_event_name": name, "session_id": "s", "transcript_path": str(self._transcript)}
        return self.run(self._command, json.dumps(event | fields).encode())

    def is_checking(self) -> bool:
        """While the backlog is being read, every call passes, and hooks would seem faster than they are."""
        edit = {"tool_name": "Bash", "tool_input": {"command": "rm tests/a.py"}}
        self.hook("PreToolUse", **edit, tool_use_id=f"edit-{time.monotonic_ns()}")
        return b"deny" in self._output

    def write_call(self, command: str) -> dict[str, Any]:
        self._steps += 1
        call_id, arguments = f"toolu_{self._steps}", {"command": command.format(self._steps)}
        self._write("assistant", [{"type": "tool_use", "id": call_id, "name": "Bash", "input": arguments}])
        return {"tool_name": "Bash", "tool_input": arguments, "tool_use_id": call_id}

    def write_result(self, call: dict[str, Any]) -> dict[str, Any]:
        lines = (f"built unit{self._words.randrange(10_000, 99_999)} of the parser module" for _ in range(12))
        text = "\n".join(lines)
        self._write("user", [{"type": "tool_result", "tool_use_id": call["tool_use_id"], "content": text}])
        return call | {"tool_response": text}

    def end(self) -> None:
        """Without its socket, the daemon leaves within a second."""
        for socket in self._folder.glob("memagent-*/*.socket"):
            socket.unlink()
        time.sleep(2)

    def _write(self, kind: str, content: object) -> None:
        with self._transcript.open("a") as file:
            print(
                json.dumps({"type": kind, "message": {"id": f"msg_{self._steps}", "content": content}}),
                file=file,
            )
