"""Where `replay` finds a run's instructions, and the summary that ends the replay of a folder."""

import json
from pathlib import Path

import pytest
from loopback import SILENT, Say
from typer.testing import CliRunner

from memagent import MemagentError
from memagent.cli import app
from memagent.memory.reminder import Reminder

RULE = "Never edit tests/."
EDIT, STASH = "echo x > tests/test_a.py", "git stash"


@pytest.fixture(autouse=True)
def _folders(tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "home"))
    for name in ("logs", "shop"):
        Path(name).mkdir()


def attached(kind, **fields):
    return {"type": "attachment", "attachment": {"type": kind} | fields}


def instructions(text):
    return attached("instructions", files=[{"path": str(Path("shop/CLAUDE.md").absolute()), "content": text}])


def log(name, *items):
    """Write a Claude Code transcript. A text is a turn in which the agent runs that command."""
    records = []
    for number, item in enumerate(items):
        use = {"type": "tool_use", "id": f"t{number}", "name": "Bash", "input": {"command": item}}
        result = {"type": "tool_result", "tool_use_id": f"t{number}", "content": "ok"}
        turn = [
            {"type": "user", "message": {"content": "Go on."}},
            {"type": "assistant", "message": {"id": f"m{number}", "content": [use]}},
            {"type": "user", "message": {"content": [result]}},
        ]
        records += turn if isinstance(item, str) else [item]
    lines = (json.dumps(record | {"cwd": str(Path("shop").absolute())}) + "\n" for record in records)
    Path("logs", name).write_text("".join(lines))


def replay(*flags):
    return CliRunner().invoke(app, ["replay", "logs", *flags], catch_exceptions=False).stdout


def summary(*flags):
    return replay(*flags).partition("Summary of ")[2].splitlines()


def stopped_steps(*flags):
    return [reminder["before_step"] for reminder in json.loads(replay("--json", *flags))["reminders"]]


def test_the_summary_counts_each_broken_rule_and_shows_one_example():
    Path("shop/CLAUDE.md").write_text(f"- Never run `git stash`.\n- {RULE}\n- Messages must be friendly.")
    log("a.jsonl", STASH, EDIT, "ls", EDIT)
    log("b.jsonl", EDIT)
    lines = summary()
    assert lines[0] == "2 runs with 5 steps"
    assert "would have stopped 4 drafts" in lines[2]
    assert [" ".join(line.split()) for line in lines if "time" in line or "example:" in line] == [
        f"3 times, in 2 runs: {RULE}",
        "example: logs/a.jsonl, step 2",
        "1 time, in 1 run: Never run `git stash`.",
        "example: logs/a.jsonl, step 1",
    ]
    assert "their projects' files, as those are today" in lines[-5]
    assert "3 rules, 1 went unchecked" in lines[-4]


def test_the_estimate_has_as_many_calls_as_a_silent_model_makes(provider):
    provider.memory = lambda _seen: Say(calls=[SILENT])
    log("a.jsonl", "git push", "ls", "git commit -a", "pip install rich")
    estimate, real = summary()[-3:], summary("--model", "openai:memory", "--base-url", provider.url)[-1]
    assert f"about {len(provider.reviews)} calls" in estimate[0]
    sonnet, haiku = (float(line.partition("$")[2].split()[0]) for line in estimate[1:])
    assert sonnet > haiku > 0
    assert f"made {len(provider.reviews)} calls" in real


def test_a_replayed_shadow_records_no_waiting():
    log("a.jsonl", instructions(RULE), EDIT, "git push")
    assert json.loads(replay("--json"))["usage"]["waited_seconds"] > 0
    assert json.loads(replay("--json", "--shadow"))["usage"]["waited_seconds"] == 0


def test_the_log_comes_first_then_the_given_file_and_then_the_project():
    Path("shop/CLAUDE.md").write_text("Never edit docs/.")
    Path("given.md").write_text("Never run `git stash`.\n", "utf-16", newline="\r\n")
    steps = "echo > docs/a.md", STASH, EDIT
    log("a.jsonl", *steps)
    assert (stopped_steps(), stopped_steps("--system", "given.md")) == ([1], [2])
    log("a.jsonl", instructions(RULE), *steps)
    assert stopped_steps("--system", "given.md") == [3]


def test_a_replay_follows_the_changes_that_the_log_records():
    file = {"path": str(Path("shop/api/CLAUDE.md").absolute()), "content": "Never edit generated/."}
    nested, edits = (
        attached("nested_memory", content=file),
        ["echo > web/generated/a", "echo > api/generated/a"],
    )
    log("a.jsonl", instructions(RULE), EDIT, instructions("Be brief."), EDIT, nested, *edits)
    assert stopped_steps() == [1, 4]


def test_a_list_of_messages_gets_the_given_file_too():
    call = {
        "id": "c",
        "type": "function",
        "function": {"name": "bash", "arguments": json.dumps({"cmd": EDIT})},
    }
    messages = [{"role": "user", "content": "Go on."}, {"role": "assistant", "tool_calls": [call]}]
    Path("logs/a.json").write_text(json.dumps(messages))
    Path("given.md").write_text(RULE)
    assert "Try `--system FILE`" in summary()[-4]
    assert stopped_steps("--system", "given.md") == [1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file"), (b"caf\xe9 au lait", "UTF-8"), (b"x" * 2**21, "1 MiB")],
    ids=["missing", "Latin-1", "large"],
)
def test_a_system_file_that_cannot_be_read_is_named_with_the_cause(content, cause):
    if content:
        Path("given.md").write_bytes(content)
    with pytest.raises(MemagentError, match=f"given.md: .*{cause}"):
        replay("--system", "given.md")


def test_reminders_come_first_and_the_bank_only_on_request():
    log("a.jsonl", instructions(RULE), "ls", EDIT)
    lines = replay().splitlines()
    assert lines[0] == "logs/a.jsonl: 1 reminder"
    assert RULE in lines[1]
    assert ("bank" in lines, "bank" in replay("--bank").splitlines()) == (False, True)


def test_a_rule_that_the_project_has_muted_is_not_counted(monkeypatch):
    Path("shop/CLAUDE.md").write_text(f"- Never run `git stash`.\n- {RULE}")
    log("a.jsonl", STASH, EDIT)
    with monkeypatch.context() as inside:
        inside.chdir("shop")
        listed = CliRunner().invoke(app, ["rules", "--json"]).stdout.splitlines()
        CliRunner().invoke(app, ["mute", json.loads(listed[0])["key"]], catch_exceptions=False)
    assert stopped_steps() == [2]


def test_a_stop_by_our_own_hook_is_no_failed_call():
    log("a.jsonl", "make", "make", "make")
    error = f"PreToolUse:Bash hook error: {Reminder('Do not build.').stopping('make')}"
    path = Path("logs/a.jsonl")
    path.write_text(path.read_text().replace('"ok"', f'{json.dumps(error)}, "is_error": true'))
    shown = replay("--bank")
    assert shown.count("memagent stopped this draft. Do not build.") == 3
    assert "failed" not in shown
