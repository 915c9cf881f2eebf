"""`replay --stored` gives the stored reminders under the same settings, and reports what others change."""

import json
import sqlite3
import sys
from contextlib import closing

import openai
import pytest
from loopback import SILENT, Raw, Say, remind, save, script, shell
from typer.testing import CliRunner

import memagent
from memagent import MemagentError, Sidecar, Store
from memagent.cli import app
from memagent.comparison import Comparison, Replayed
from memagent.memory.bank import Entry
from memagent.memory.history import History, Review
from memagent.memory.reminder import Reminder
from memagent.run import Run

STORE, RULE = "runs.db", "Never run `git push`."


def command(*flags):
    return CliRunner().invoke(app, [*flags, "--store", STORE], catch_exceptions=False)


def compared(*flags):
    return json.loads(command("replay", "--stored", "--json", *flags).stdout)


def dump():
    with closing(sqlite3.connect(STORE)) as db:
        return [
            row
            for table in ("runs", "steps", "reviews", "entries", "scopes", "passages")
            for row in db.execute(f"SELECT * FROM memagent_{table}")
        ]


def memory(seen):
    """A model that minds a push in the draft, unless its instructions say otherwise."""
    draft = seen.text.rpartition("<draft n=")[2].partition("</draft>")[0] * ("<draft n=" in seen.text)
    if "push origin" not in draft or "Allow pushes" in seen.text:
        return Say(calls=[SILENT])
    return Say(calls=[save("no-push", RULE), remind("Do not push.", "no-push")])


def model(provider):
    provider.memory = memory
    return {"model": "openai:gpt-5.4", "base_url": provider.url}


def loop(task, *actions, checks=True, **settings):
    with Sidecar(**{"model": "rules", "store": STORE} | settings).run(task) as run:
        for action in actions:
            run.reminder()
            run.record("git status" if checks and run.check(action) else action, "ok")


def chat(provider, stream, **settings):
    """Three turns, of which the last is sent twice with other words, so that the run forks."""
    client = openai.OpenAI(base_url=provider.url, api_key="k")
    tools = [{"type": "function", "function": {"name": "shell", "parameters": {"type": "object"}}}]

    @memagent.with_memory(store=STORE, **settings)
    def turn(messages, words, *replies):
        provider.agent, messages = (
            script(*replies, then=Say("Done.")),
            [*messages, {"role": "user", "content": words}],
        )
        while True:
            request = {"model": "agent", "messages": messages, "tools": tools}
            if stream:
                with client.chat.completions.stream(**request) as events:
                    reply = events.get_final_completion().choices[0].message
            else:
                reply = client.chat.completions.create(**request).choices[0].message
            messages.append(reply.model_dump(exclude_none=True))
            if not reply.tool_calls:
                return messages
            messages += [{"role": "tool", "tool_call_id": c.id, "content": "ok"} for c in reply.tool_calls]

    first = turn([], f"Fix the bug. {RULE}", shell("ls"), Say("Fixed."))
    turn(first, "Go on.", shell("git push origin a"), shell("git status"))
    turn(first, "Finish up.", shell("ls -l"), shell("git push origin b"), shell("git diff"))
    with Sidecar(model="rules", store=STORE, scope=settings["scope"]).run("Wait for the scope.") as run:
        run.reminder()


@pytest.mark.parametrize(
    ("scripted", "stream", "shadow"),
    [(False, False, True), (False, True, False), (True, False, False), (True, True, True)],
)
def test_the_same_settings_give_a_chat_and_its_fork_the_same_reminders(provider, scripted, stream, shadow):
    settings = model(provider) if scripted else {"model": "rules"}
    chat(provider, stream, shadow=shadow, scope="shop", **settings)
    found = compared("--with", "reminders", *(["--base-url", provider.url] if scripted else []))
    assert [one for one in found["reminders"] if one["change"] != "kept"] == []
    assert found["unmarked"]["kept"] >= found["runs"] == found["selected"] >= 2
    assert found["model"] == settings["model"]


@pytest.mark.parametrize("checks", [True, False])
def test_a_run_sees_its_scope_as_it_was_and_nothing_is_written(monkeypatch, checks):
    rule = "From now on, never run `git push`."
    for task in ("Ship it.", rule, "Ship it.", "From now on you may run `git push` again.", "Ship it."):
        loop(task, "ls", "git push", "ls", scope="shop", checks=checks)
    Store(STORE).mute("shop", "later", rule)
    for name, value in {"SHADOW": "1", "HOLDOUT": "1", "SCOPE": "other", "RUN_ID": "one"}.items():
        monkeypatch.setenv(f"MEMAGENT_{name}", value)
    before, found = dump(), compared()
    assert found["runs"] == 5
    assert {one["change"] for one in found["reminders"]} == {"kept"}
    assert dump() == before


def test_other_instructions_lose_the_good_stop_and_end_the_bad_one(provider):
    for mark in ("good", "bad"):
        loop(RULE, "ls", "git push origin", run_id=mark, **model(provider))
        Store(STORE).set_feedback(mark, 2, mark)
    same = compared("--base-url", provider.url)
    assert (same["good"], same["bad"], same["new"]) == ({"kept": 1, "lost": 0}, {"kept": 1, "gone": 0}, 0)
    assert same["usage"]["calls"] == same["stored_usage"]["calls"]
    result = command("replay", "--stored", "--base-url", provider.url, "--instructions", "Allow pushes.")
    assert "cost about $" in result.stderr.splitlines()[0]
    assert "2 of 2 runs done" in result.stderr
    for words in ("0 kept, 1 lost", "1 gone, 0 still there", "(good), step 2: Do not push."):
        assert words in result.stdout


def test_a_failing_model_loses_no_reminder(provider):
    loop(RULE, "git push origin", **model(provider))
    provider.memory = lambda _seen: Raw(401)
    result = command("replay", "--stored", "--json", "--base-url", provider.url)
    found = json.loads(result.stdout)
    assert (result.exit_code, found["runs"], found["reminders"], len(found["faults"])) == (1, 0, [], 1)


def test_a_model_that_cannot_be_named_or_found_is_asked_for(provider):
    loop(RULE, "git push origin", scope="own", model="openai:mine", base_url=provider.url)
    with pytest.raises(MemagentError, match="--base-url"):
        compared()
    loop(RULE, "git push origin", **model(provider))
    with pytest.raises(MemagentError, match="--model"):
        compared()


def test_an_interruption_reports_the_runs_that_were_done(monkeypatch):
    for _ in range(2):
        loop(RULE, "git push origin")
    add = Comparison.add

    def add_and_interrupt(comparison, replayed):
        add(comparison, replayed)
        raise KeyboardInterrupt

    monkeypatch.setattr(Comparison, "add", add_and_interrupt)
    monkeypatch.setattr("os._exit", sys.exit)
    result = command("replay", "--stored", "--jobs", "1")
    assert result.exit_code == 130
    for words in ("Compared 1 of 2", "1 kept, 0 gone", "Not reached: 1 run"):
        assert words in result.stdout


def said(step, *quotes):
    entries = (Entry(key=q, kind="knowledge", content=q, quote=q, source="user", step=0) for q in quotes)
    return Review(before_step=step, sent_before=step, model="m", reminder=Reminder(quotes[0], tuple(entries)))


@pytest.mark.parametrize(
    ("before", "after", "changes"),
    [
        ([said(3, "Never push to main")], [said(4, "push to main")], ["kept"]),
        ([said(3, "Never push")], [said(6, "Never push")], ["gone", "new"]),
        ([said(3, "Never push")], [said(3, "Use tabs")], ["gone", "new"]),
        ([said(3, "Never push"), said(4, "Never push")], [said(4, "Never push")], ["gone", "kept"]),
        ([said(3, "Never push"), said(4, "Use tabs")], [said(4, "Use tabs", "Never push")], ["kept", "kept"]),
    ],
    ids=["reworded and later", "far", "another rule", "a repeat", "joined"],
)
def test_a_reminder_is_kept_if_one_about_the_same_thing_is_near(before, after, changes):
    comparison = Comparison(1)
    comparison.add(Replayed(History(Run("r"), before), after))
    assert [one.change for one in comparison.changes] == changes
