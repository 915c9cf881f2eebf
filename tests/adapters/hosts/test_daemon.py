"""The installed command and its daemon, for real."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from daemons import daemons, is_running, runtime_folder, wait_for  # noqa: F401
from loopback import Raw, Say
from sessions import call

from memagent.adapters.hosts import HOSTS, client, daemon, settings_file
from memagent.adapters.hosts.daemon import Service
from memagent.models import fallback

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


def test_the_shared_hook_has_the_same_defaults_and_does_not_load_the_package(stored):
    program = Path(sys.executable).with_name("memagent")
    command = f"{sys.executable} -X importtime {program} hook 2>imports"
    hook("UserPromptSubmit", command=command, prompt="Never edit tests/.")
    assert "deny" in hook("PreToolUse", command=command, **call(EDIT))
    imported = {line.split("|")[-1].strip() for line in Path("imports").read_text().splitlines()}
    assert ("_socket" in imported, "memagent" in imported) == (True, False)
    assert [history.run.scope for history in stored()] == ["project"]


def test_a_project_that_is_deleted_stays_gone(folder, monkeypatch, tmp_path):
    """The daemon reviews each run's last steps as it leaves, and writes that down."""
    for name in ("uninstalled", "abandoned"):
        (project := tmp_path / name).mkdir()
        monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(project))
        hook("UserPromptSubmit", name, prompt="Fix the build.")
        hook("PostToolBatch", name, tool_calls=[call("ls") | {"tool_response": "a.py"}])
    (pid,) = daemons(folder)
    shutil.rmtree(tmp_path / "abandoned")
    client.dismiss("claude")
    shutil.rmtree(tmp_path / "uninstalled/.memagent")
    wait_for(lambda: not is_running(pid))
    assert [path.name for path in tmp_path.glob("**/*")] == ["uninstalled"]


def serve(service, event, **fields):
    sent, given = [], json.dumps({"hook_event_name": event, "session_id": "s"} | fields)
    service.serve(f"\0{Path.cwd()}\0{given}".encode(), sent.append)
    return sent[0].partition(b"\n")[0].decode()


@pytest.mark.parametrize(
    ("model", "reply", "cause"),
    [
        ("claude-code:haiku", None, "`claude` is not on the PATH"),
        ("anthropic:m", None, "needs a key: set MEMAGENT_API_KEY"),
        ("openai:m", Raw(429, {"error": "No quota."}, {"retry-after": "600"}), "No quota."),
        ("openai:m", Say("I would rather chat."), "no tool call"),
    ],
)
def test_when_the_model_fails_rules_carries_on_and_the_user_is_told_once(
    model, reply, cause, provider, monkeypatch
):
    monkeypatch.setenv("PATH", "/nowhere")
    provider.memory = lambda _: reply
    service = Service(["claude", f"--model={model}", *[f"--base-url={provider.url}"] * bool(reply)])
    answers = [serve(service, "UserPromptSubmit", prompt="Never edit tests/. Never edit docs/.")]
    for draft in (call(f"rm {path}/a.py") for path in ("tests", "src", "docs")):
        answers += [serve(service, "PreToolUse", **draft)]
        answers += [serve(service, "PostToolBatch", tool_calls=[draft | {"tool_response": "ok"}])]
    assert ["deny" in answer for answer in answers[1::2]] == [True, False, True]
    assert ("".join(answers).count("`rules` carries on"), "".join(answers).count(cause)) == (1, 1)


def test_rules_knows_a_ban_that_the_model_passed_over_and_the_model_comes_back(provider, monkeypatch, stored):
    service = Service(["claude", "--model=openai:m", f"--base-url={provider.url}"])
    serve(service, "UserPromptSubmit", prompt="Never edit tests/.")
    assert serve(service, "PreToolUse", **call("git push")) == ""
    serve(service, "PostToolBatch", tool_calls=[call("ls") | {"tool_response": "a.py"}])
    provider.memory = lambda _: Raw(402, {"error": "Add credit."})
    assert "deny" in serve(service, "PreToolUse", **call(EDIT))

    provider.reset()
    monkeypatch.setattr(fallback, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 3600))
    serve(service, "UserPromptSubmit", prompt="Never edit docs/.")
    serve(service, "PreToolUse", **call("git push --tags"))
    assert [review.model for review in stored()[0].reviews][-3:] == ["rules", "openai:m", "openai:m"]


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
    assert "_socket" in imported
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
