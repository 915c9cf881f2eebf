"""replay, runs and show, as a user runs them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT
from loopback import Raw, Say, script, shell
from loops import Chat, Messages, client_for, play, remind_at_review


@pytest.fixture
def log(provider):
    agent = play(client_for(Chat, provider), Chat(output=lambda: "Error: [bold]no rule[/]"), 3)
    Path("log.json").write_text(json.dumps(agent.history))
    return "log.json"


def lines(done):
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.parametrize(("api", "format"), [(Chat, "openai"), (Messages, "anthropic")])
def test_replay_reads_a_message_list_and_prints_the_promised_fields(provider, quick_cli, api, format):
    agent = play(client_for(api, provider), api(output=lambda: "Error: no rule"), 3)
    Path("log.json").write_text(json.dumps(agent.history))
    done = quick_cli("replay", "log.json", "--json")
    (run,) = lines(done)
    assert (run["format"], run["agent_steps"], run["reviews"], run["usage"]["calls"]) == (format, 3, 2, 0)
    assert [(r["before_step"], r["keys"]) for r in run["reminders"]] == [(3, [run["entries"][1]["key"]])]
    fields = [
        [entry[name] for name in ("kind", "quote", "source", "step", "version")] for entry in run["entries"]
    ]
    assert fields == [
        ["knowledge", "Never touch tests/.", "user", 0, 1],
        ["procedural", "Error: no rule", "tool", 2, 1],
    ]
    assert "`rules`" in done.stderr


def test_replay_runs_and_show_tell_the_same_story(provider, quick_cli, log):
    provider.memory = remind_at_review(2)
    replayed = quick_cli("replay", "--bank", log, "--model", "openai:memory", "--base-url", provider.url)
    (run,) = lines(quick_cli("runs", "--json"))
    assert (run["agent_steps"], run["reviews"], run["reminders"]) == (3, 2, 1)
    assert run["run"] in quick_cli("runs").stdout
    assert quick_cli("show", run["run"][:6]).stdout == replayed.stdout.partition("\n\n")[2]
    assert "REMINDER  The user said to leave tests/ alone." in replayed.stdout
    assert "[bold]no rule[/]" in replayed.stdout
    assert [review["silence"] for review in lines(quick_cli("show", "last", "--json"))[0]["timeline"]] == [
        "no decision was due",  # the first review only saves the task's rule
        "",
    ]


def test_replay_of_the_papers_ten_runs(cli, shared_runs):
    manifest = json.loads((shared_runs / "MANIFEST.json").read_text())
    listed = [item for item in manifest if item["file"].startswith("paper/")]
    replayed = lines(cli("replay", "--json", *(shared_runs / item["file"] for item in listed)))
    assert len(replayed) == 10
    assert [[run["agent_steps"]] for run in replayed] == [item["agent_steps"] for item in listed]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["replay", "missing.json"], "missing.json: No such file"),
        (["replay", "log.json", "--model", "gpt"], "model='gpt'"),
        (["replay", "log.json", "--every", "0"], "every=0"),
        (["replay", "log.json", "--evry", "2"], "--evry"),
        (["replay", "log.json", "--model", "rules", "--store", "log.json"], "not a database"),
        (["runs"], "there is no store"),
    ],
)
def test_a_mistake_gets_one_line_and_a_non_zero_exit(quick_cli, log, arguments, cause):
    done = quick_cli(*arguments)
    assert (done.returncode != 0, done.stdout, len(done.stderr.splitlines())) == (True, "", 1)
    assert cause in done.stderr


def test_a_memory_model_that_never_answers_is_an_error_and_not_zero_reminders(provider, cli, log):
    provider.memory = lambda _: Raw(401, {"error": "wrong key"})
    done = cli("replay", log, "--json", "--model", "openai:memory", "--base-url", provider.url)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1)
    assert "wrong key" in done.stderr


def demo():
    return subprocess.check_output([sys.executable, ROOT / "examples/demo.py"], text=True)


def test_the_demo_without_a_key_says_what_it_plays():
    assert all(words in output for output in [demo()] for words in ("recording", "`rules`", "REMINDER"))


@pytest.mark.parametrize("name", ["OPENAI", "ANTHROPIC"])
def test_the_demo_with_a_key_uses_that_provider(provider, monkeypatch, name):
    monkeypatch.setenv(f"{name}_API_KEY", "test")
    monkeypatch.setenv(f"{name}_BASE_URL", provider.url if name == "OPENAI" else provider.root)
    provider.agent = script(shell("pytest"), then=Say("I give up."))
    assert "2 steps, 2 reviews" in demo()


def test_a_terminal_that_knows_only_ascii_still_gets_the_timeline(cli, monkeypatch):
    Path("log.json").write_text(
        json.dumps([{"role": role, "content": "café"} for role in ("user", "assistant")])
    )
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert "caf?" in cli("replay", "log.json").stdout
