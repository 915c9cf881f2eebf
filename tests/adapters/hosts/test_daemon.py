"""The installed command and its daemon, for real."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from daemons import daemons, is_running, runtime_folder, wait_for  # noqa: F401
from sessions import call

from memagent.adapters.hosts import HOSTS, client, daemon, settings_file
from memagent.adapters.hosts.daemon import Service

EDIT = "echo x > tests/test_a.py"


@pytest.fixture
def folder(request):
    return request.getfixturevalue("runtime_folder")


def installed():
    change = settings_file.installing(HOSTS["claude"], Path("settings.json"), [])
    return json.loads(change.after)["hooks"]["Stop"][0]["hooks"][0]["command"]


def hook(event, session="s", command=None, **fields):
    given = json.dumps({"hook_event_name": event, "session_id": session} | fields)
    env = os.environ | {"PATH": "/nowhere"}
    done = subprocess.run(
        command or installed(), shell=True, input=given, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0
    return done.stdout


def test_one_private_process_serves_all_hooks_and_its_death_costs_nothing(folder):
    Path("memagent.py").write_text("raise SystemExit('the project must not be imported')")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: hook("UserPromptSubmit", name, prompt="Never edit tests/."), "abc"))
    (first,) = daemons(folder)
    assert folder.stat().st_mode & 0o777 == 0o700
    assert "deny" in hook("PreToolUse", "a", **call(EDIT))
    os.kill(first, signal.SIGKILL)
    wait_for(lambda: not is_running(first))
    assert hook("PreToolUse", "a", **call(EDIT)) == ""
    assert "deny" in hook("PreToolUse", "b", **call(EDIT))
    (second,) = daemons(folder)
    client.dismiss("claude")
    wait_for(lambda: not is_running(second))


def test_a_folder_that_others_can_open_is_not_used_and_the_hook_still_works(folder):
    folder.mkdir()
    folder.chmod(0o777)
    Path("CLAUDE.md").write_text("Never edit tests/.")
    assert "deny" in hook("PreToolUse", **call(EDIT))
    assert list(folder.iterdir()) == []


def test_once_memagent_is_gone_its_hook_blocks_nothing():
    assert hook("UserPromptSubmit", command=installed().replace("client.py", "gone.py")) == ""


def test_the_command_imports_nothing_slow():
    program = [
        sys.executable,
        "-I",
        "-S",
        "-X",
        "importtime",
        "-c",
        Path(client.__file__).read_text().replace('"__main__"', '""'),
    ]
    imported = {
        line.split("|")[-1].strip()
        for line in subprocess.run(program, capture_output=True, text=True).stderr.splitlines()
    }
    assert "hashlib" in imported
    assert not imported & {"enum", "json", "re", "pathlib", "typing", "subprocess", "memagent"}


@pytest.fixture
def in_threads(monkeypatch):
    """Daemons as threads of this process. Each is added to the list that this returns."""
    started = []

    def start(command, stdin, **_):
        name, *arguments = command[len(client.DAEMON) :]
        made = daemon.Daemon(
            Service(arguments), socket.socket(fileno=os.dup(stdin)), Path(f"{name}.socket").absolute()
        )
        started.append((made, threading.Thread(target=made.run)))
        started[-1][1].start()

    monkeypatch.setattr(subprocess, "Popen", start)
    monkeypatch.setattr(daemon, "_BETWEEN_LOOKS", 0.01)
    yield started
    for made, thread in started:
        made.asked_to_leave = True
        thread.join()


def ask():
    return client.ask(["claude"], b'{"hook_event_name": "Setup"}')


def test_it_leaves_when_idle_and_takes_its_socket_along(in_threads, folder, monkeypatch):
    ask()
    monkeypatch.setattr(daemon, "IDLE_SECONDS", 0)
    wait_for(lambda: not in_threads[0][1].is_alive())
    assert [path.suffix for path in folder.iterdir()] == [".json"]


def test_after_an_upgrade_the_next_hook_is_answered_by_new_code(in_threads, monkeypatch):
    (code := Path("code.py").absolute()).write_text("old")
    monkeypatch.setattr(daemon, "__file__", str(code))
    ask()
    os.utime(code, (1, 1))
    assert ask() == (b"", b"")
    assert len(in_threads) == 2


def test_hooks_with_another_key_get_another_process(in_threads, monkeypatch):
    ask()
    ask()
    monkeypatch.setenv("ANTHROPIC_API_KEY", "another")
    ask()
    assert len(in_threads) == 2


def test_one_that_is_stuck_is_replaced(in_threads, folder, monkeypatch):
    ask()
    (path,) = folder.glob("*.socket")
    monkeypatch.setattr(client, "_GREETS_WITHIN", 0.05)
    with monkeypatch.context() as stuck:
        stuck.setattr(daemon, "HELLO", b"")
        assert b"did not answer" in ask()[1]
    assert not path.exists()
    monkeypatch.setattr(client, "_GREETS_WITHIN", 60)
    assert ask() == (b"", b"")
