"""A folder of its own for the daemons of each test's hooks, and an end to them afterwards."""

import os
import time
from contextlib import suppress
from pathlib import Path

import pytest

HANG = 60


@pytest.fixture(autouse=True)
def runtime_folder(tmp_path_factory, monkeypatch):
    """Import it into a test module."""
    parent = tmp_path_factory.mktemp("runtime")
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(parent))
    for name in ("CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR"):
        monkeypatch.delenv(name, raising=False)
    yield (folder := parent / f"memagent-{os.getuid()}")
    left = daemons(folder)
    for socket in folder.glob("*.socket"):
        socket.unlink(missing_ok=True)
    wait_for(lambda: not any(map(is_running, left)))


def daemons(folder):
    """Their process ids."""
    return [int(text) for file in folder.glob("*.pid") if (text := file.read_text())]


def is_running(pid):
    with suppress(ProcessLookupError):
        os.kill(pid, 0)
        with suppress(OSError):  # in a container, nobody may collect an orphan
            return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
        return True
    return False


def wait_for(condition):
    end = time.monotonic() + HANG
    while not condition():
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.02)
