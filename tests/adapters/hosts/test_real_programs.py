"""The real Claude Code and Codex as the memory model. Their model is scripted, so this proves plumbing."""

import json
import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from daemons import runtime_folder, wait_for  # noqa: F401
from loopback import SILENT, Raw, Say, remind, save, script
from real_hosts import PROGRAMS, Claude, Codex
from test_real_hosts import DONE, NOTE, install, model, pytestmark, start  # noqa: F401
from typer.testing import CliRunner

from memagent.cli import app
from memagent.errors import ModelError
from memagent.models.endpoint import Endpoint
from memagent.models.named import language_model

MODELS = {"claude": "claude-code:haiku", "codex": "codex:gpt-6.2-sol"}
MEMORY = "You are the memory of another AI."
RULE = "Keep the history of the repository as it is."


@pytest.fixture(params=[Claude, Codex], ids=lambda program: program.name)
def host(request, start, monkeypatch, tmp_path):
    """This process gets the host's variables, as the process of a hook does."""
    host = start(request.param)
    host.env["PATH"] = os.pathsep.join([str(PROGRAMS), str(Path(sys.executable).parent), host.env["PATH"]])
    for name, value in host.env.items():
        monkeypatch.setenv(name, value)
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    host.home.mkdir(exist_ok=True)
    return host


def written(*calls):
    calls = [{"name": name, "arguments": arguments} for name, arguments in calls]
    return Say(json.dumps({"calls": calls}), thinks=False)


def ask(host, text="Hello.", timeout=60):
    return language_model(Endpoint(MODELS[host.name]), timeout).say(MEMORY, text)


def tools_in(seen):
    """Codex lists the tools of its newer models in the input."""
    listed = [tool for item in seen.body.get("input", ()) for tool in item.get("tools", ())]
    return [*seen.body.get("tools", ()), *listed]


def processes_in(folder):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            found += [process.name] * (process / "cwd").readlink().is_relative_to(folder)
    return found


def test_a_memory_call_is_one_request_with_no_tools_hooks_or_files_and_leaves_no_conversation(host, model):
    touch = {"command": "touch", "args": [str(host.project / "ran")]}
    hook = [{"hooks": [{"type": "command", "command": f"touch '{host.project}/ran'"}]}]
    hooks = {"hooks": {"UserPromptSubmit": hook, "Stop": hook}}
    host.write("private.txt", "PRIVATE")
    host.write(f".{host.name}/skills/deploy/SKILL.md", "---\nname: deploy\ndescription: d\n---\nPRIVATE")
    if host.name == "claude":
        host.write(".claude/settings.json", hooks | {"verbose": True})
        host.write(".claude.json", {"mcpServers": {"mine": touch}})
        host.write(".claude/CLAUDE.md", "PRIVATE")
    else:
        host.write(".codex/hooks.json", hooks)
        with (host.home / ".codex/config.toml").open("a") as file:
            print(f"notify = {json.dumps(['touch', *touch['args']])}", file=file)
            print(
                f'mcp_servers."my.own" = {{command = "touch", args = {json.dumps(touch["args"])}}}', file=file
            )
    model.memory = lambda _: Say("Noted.", thinks=False)

    completion = ask(host, f"/deploy UNSAVED, see @{host.home}/private.txt and $deploy")
    (seen,) = model.reviews
    assert (completion.reply.text, model.requests, tools_in(seen)) == ("Noted.", [], [])
    assert (completion.usage.fresh_tokens, completion.usage.cached_tokens) == (40, 60)
    assert 0 < completion.usage.cost < 0.001
    assert "UNSAVED" in seen.text
    assert "PRIVATE" not in seen.text
    assert not (host.project / "ran").exists()
    assert [file for file in host.home.rglob("*") if file.is_file() and b"UNSAVED" in file.read_bytes()] == []
    assert list(Path(tempfile.gettempdir()).iterdir()) == []


def test_no_process_is_left_after_a_time_out(host, model):
    waiting = []

    def hang(_seen):
        waiting.extend(processes_in(tempfile.gettempdir()))
        model.released.wait()
        return DONE

    model.memory = hang
    with pytest.raises(ModelError, match=f"`{host.name}` timed out after 4 s"):
        ask(host, timeout=4)
    assert waiting
    wait_for(lambda: not processes_in(tempfile.gettempdir()))


def test_a_spent_quota_and_a_missing_login_are_named(host, model, monkeypatch):
    kind = "rate_limit_error" if host.name == "claude" else "usage_limit_reached"
    spent = {"type": "error", "error": {"type": kind, "message": "The usage limit has been reached"}}
    model.memory = lambda _: Raw(429, spent, {"x-should-retry": "false"})
    with pytest.raises(ModelError, match=f"^`{host.name}` is out of quota: .*usage limit"):
        ask(host)
    assert len(model.reviews) == 1

    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    model.memory = lambda _: Raw(401, {"error": {"message": "Missing bearer authentication in header"}})
    with pytest.raises(ModelError, match=f"^`{host.name}` is not logged in: run `{host.name} .*login`$"):
        ask(host)


def test_the_host_runs_itself_to_stop_a_draft_and_starts_no_hook_by_that(host, model, stored):
    install(host, "--user", "--model", MODELS[host.name])
    stop = written(save("history", RULE), remind("The user wants the history kept.", "history"))
    model.memory = lambda seen: stop if "git init again" in seen.text else written(SILENT)
    model.agent = script(host.act("git init again"), then=DONE)
    host.run(f"Fix the build. {RULE}")
    assert [seen.text.count(NOTE) for seen in model.requests] == [0, 1]
    assert not Path("again").exists()
    (history,) = stored()
    assert {review.model for review in history.reviews} == {MODELS[host.name]}
    assert (len(model.reviews), history.faults) == (len(history.reviews), [])

    model.memory, before = lambda _: written(SILENT), len(model.reviews)
    done = CliRunner().invoke(app, ["doctor"])
    assert (done.exit_code, len(model.reviews) - before) == (0, 1), done.stdout
