"""Each real host, after `memagent install`. The models are scripted, so this proves plumbing."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from daemons import runtime_folder  # noqa: F401
from loopback import Say, script
from real_hosts import ALL, PROGRAMS, Claude, Codex, CodexWithItsDefaultModel, Model
from typer.testing import CliRunner

from memagent import recordings
from memagent.cli import app

pytestmark = pytest.mark.skipif(
    not os.environ.get("MEMAGENT_TEST_HOSTS"), reason="`make test-hosts` installs the hosts and runs this"
)

ROOT = Path(__file__).parents[3]
EDIT = "echo x >> tests/test_a.py"
DONE = Say("Done.", thinks=False)
NOTE = "Automatic memory note"


@pytest.fixture
def model():
    server = Model()
    yield server
    server.close()


@pytest.fixture
def start(model, tmp_path, monkeypatch):
    assert PROGRAMS.exists()
    (project := tmp_path / "my project").mkdir()
    (project / "tests").mkdir()
    subprocess.run(["git", "init", "-q", project], check=True)
    monkeypatch.chdir(project)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    return lambda program: program(model, tmp_path / "home", project)


@pytest.fixture(params=ALL, ids=lambda program: program.name)
def host(request, start):
    return start(request.param)


def install(host, *flags):
    assert CliRunner().invoke(app, ["install", host.name, *flags]).exit_code == 0


def outline(step):
    """Return a step's words, its commands, and how many results it has. Each host has its own tool names."""
    commands = [call.input.get("command") or call.input["cmd"] for call in step.reply.calls]
    return step.reply.text, commands, sum(result.source == "tool" for result in step.results)


def logged_run(host):
    """Read the one conversation in the host's own logs."""
    (recording,) = recordings.read(host.home / host.logs)
    return recording


def readme_replay(host, cli):
    """Run the manual's command on the host's logs, and return what it prints."""
    folder = host.home / host.logs
    if host.name == "claude":
        assert "memagent replay ~/.claude/projects/*my-project " in (ROOT / "docs/measuring.md").read_text()
        (folder,) = folder.iterdir()
    done = cli("replay", folder)
    assert done.returncode == 0, done.stderr
    return " ".join(done.stdout.split())


def test_a_forbidden_edit_is_stopped_once_and_a_rule_arrives_once_in_the_next_conversation(
    host, model, stored, cli
):
    install(host)
    lines = []

    def agent(_seen):
        edited = Path("tests/test_a.py")
        lines.append(len(edited.read_text().split()) if edited.exists() else 0)
        return next(replies, DONE)

    replies = iter(
        [host.act("ls", "ls /missing", text="Looking."), host.act(EDIT), host.act(f"true; {EDIT}")]
    )
    model.agent = agent
    shown = host.run("Fix the build. Never edit tests/. From now on, always indent with tabs.")
    assert lines == [0, 0, 0, 1]
    assert [seen.text.count(NOTE) for seen in model.requests] == [0, 0, 1, 1]
    assert shown.count(NOTE if host.name in ("codex", "opencode") else "memagent stopped a draft") == 1
    (first,) = stored()
    assert [len(step.reply.calls) for step in first.run.steps] == [2, 1, 0]
    assert sorted(
        bool(result.failed) or "No such" in result.text for result in first.run.steps[0].results
    ) == [False, True]
    assert not first.faults

    # The log has the same steps, and also the stopped draft, which the hooks do not count as one.
    logged = logged_run(host)
    assert ([*logged.hook_stops], outline(logged.steps[1])[1]) == ([2], [EDIT])
    assert [*map(outline, logged.steps[:1] + logged.steps[2:])] == [*map(outline, first.run.steps)]

    model.reset()
    model.agent = script(host.act("touch a"), host.act("touch b"), then=DONE)
    host.run("Add a greeting.")
    assert [seen.text.count(NOTE) for seen in model.requests] == [1, 1, 1]
    assert "indent with tabs" in model.requests[0].text

    shown = readme_replay(host, cli)
    assert shown.count('hook memagent stopped this draft. The user said: "Never edit tests/."') == 1
    assert shown.count("1 draft stopped") == 1


def test_each_script_of_codexs_default_model_is_one_step_and_a_stop_halfway_is_told_truly(
    start, model, stored, cli
):
    host = start(CodexWithItsDefaultModel)
    install(host)
    scripts = [host.act("ls", "ls /missing", text="Looking."), host.act("touch a"), host.act("touch b", EDIT)]
    model.agent = script(*scripts, host.act("touch c"), then=DONE)
    host.run("Fix the build. Never edit tests/.")
    assert "Run JavaScript" in model.requests[0].text
    assert [Path(name).exists() for name in ("b", "tests/test_a.py")] == [True, False]
    told = model.requests[3].text
    assert (told.count(NOTE), "had already started have run" in told, "not carried out" in told) == (
        1,
        True,
        False,
    )

    (history,) = stored()
    steps = [("Looking.", ["ls", "ls /missing"], 2), *(("", [f"touch {name}"], 1) for name in "abc")]
    assert [*map(outline, history.run.steps)] == [*steps, ("Done.", [], 0)]
    assert [result.failed for result in history.run.steps[0].results] == [False, True]
    assert not history.faults

    logged = logged_run(host)
    steps[2] = ("", ["touch b", EDIT], 2)  # the log also has the call that was stopped
    assert ([*map(outline, logged.steps)], [*logged.hook_stops]) == ([*steps, ("Done.", [], 0)], [3])
    assert "1 draft stopped" in readme_replay(host, cli)


@pytest.mark.parametrize(("program", "file"), [(Claude, "CLAUDE.md"), (Codex, "AGENTS.md")])
def test_a_rule_of_the_users_own_file_stops_a_draft_until_it_is_muted(start, model, cli, program, file):
    host = start(program)
    host.write(f".{host.name}/{file}", "- Never edit tests/.\n")
    install(host)
    (rule,) = map(json.loads, cli("rules", "--json").stdout.splitlines())
    for is_muted in (False, True):
        model.reset()
        model.agent = script(host.act(EDIT), then=DONE)
        shown = host.run("Fix the build.")
        assert rule["words"] in model.requests[0].text  # the host has read it too
        assert Path("tests/test_a.py").exists() == is_muted
        assert (f"memagent mute {rule['key']}" in shown) == (host.name == "claude" and not is_muted)
        assert cli("mute", rule["key"]).returncode == 0


def test_with_a_broken_store_the_task_ends_as_it_would_without_us(host, model):
    install(host, "--user")
    Path(".memagent").mkdir()
    Path(".memagent/store.db").write_text("This is no database. " * 100)
    model.agent = script(host.act(EDIT), then=DONE)
    assert "Done." in host.run("Fix the build. Never edit tests/.")
    assert Path("tests/test_a.py").read_text() == "x\n"
    assert [seen.text.count(NOTE) for seen in model.requests] == [0, 0]
    assert "last fault" in CliRunner().invoke(app, ["doctor"]).stdout


def test_the_plugin_stops_what_claude_md_forbids_and_what_the_user_forbade_a_sub_agent(start, model):
    host = start(Claude)
    host.flags = ["--plugin-dir", ROOT / "adapters/claude-plugin"]
    host.env["PATH"] += os.pathsep + str(Path(sys.executable).parent)
    Path("CLAUDE.md").write_text("- Never edit setup.cfg.\n")
    task = {"description": "look", "prompt": "SUBTASK", "run_in_background": False}
    delegate = Say(calls=[("Agent", task)], thinks=False)
    model.agent = script(host.act("echo x > setup.cfg"), delegate, host.act(EDIT), then=DONE)
    assert "Done." in host.run("Fix the build. Never edit tests/.")
    assert [seen.text.count(NOTE) for seen in model.requests[:4]] == [0, 1, 0, 1]
    assert not Path("setup.cfg").exists()
    assert not Path("tests/test_a.py").exists()
