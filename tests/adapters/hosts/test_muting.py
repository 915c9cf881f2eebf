"""`memagent rules` and `memagent mute`, and what the hooks do afterwards."""

import json
import re
from itertools import count
from pathlib import Path

import pytest
from loopback import SILENT, Say, remind, save
from sessions import Session, call, own_home  # noqa: F401
from sqlalchemy import text
from typer.testing import CliRunner

from memagent import MemagentError, Sidecar, Store
from memagent.cli import app
from memagent.store.database import Database

RULE = "Never edit tests/."
OTHER = "Never run `git stash`."
VAGUE = "Error messages must be friendly."
EDIT = "echo x > tests/test_a.py"
_NAMES = count()


@pytest.fixture(autouse=True)
def _project():
    Path("CLAUDE.md").write_text(f"- {RULE}\n- {OTHER}\n- {VAGUE}\n")


def memagent(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def listed(*flags):
    return [json.loads(line) for line in memagent("rules", "--json", *flags).splitlines()]


def conversation(prompt="Fix the build.", **settings):
    session = Session(f"s{next(_NAMES)}", **settings)
    session.prompt(prompt)
    return session


def line_for(session, command):
    """What the person is told about this call."""
    line = session.send("PreToolUse", **call(command)).get("systemMessage", "")
    session.hooks.sidecar.store.flush()
    return line


def key_in(line):
    (key,) = re.findall(r"`memagent mute (\S+)`", line)
    return key


def test_rules_lists_each_rule_with_its_source_and_who_can_watch_it():
    Path("api").mkdir()
    Path("api/CLAUDE.md").write_text("Never edit generated/.")
    conversation("From now on, never run `npm install`.").restart()
    assert [(r["words"], r["source"], r["watched_by"], r["paths"]) for r in listed()] == [
        (RULE, "CLAUDE.md", "code", []),
        (OTHER, "CLAUDE.md", "code", []),
        (VAGUE, "CLAUDE.md", "model", []),
        ("Never edit generated/.", "api/CLAUDE.md", "code", ["api/**"]),
        ("From now on, never run `npm install`.", "user", "code", []),
    ]
    assert "5 rules: 4 that code watches, 1 that only a memory model can watch, 0 muted." in memagent("rules")


def test_rules_leaves_nothing_behind():
    memagent("rules")
    assert not Path(".memagent").exists()


def test_the_line_of_a_stop_names_the_command_that_ends_it_until_it_is_undone(store):
    first = conversation(store=store)
    key = key_in(line_for(first, EDIT))
    assert RULE in memagent("mute", key, "--store", store)
    assert [rule["key"] for rule in listed("--store", store) if rule["muted"]] == [key]
    first.prompt("Go on.")
    later = conversation(store=store)
    assert [line_for(session, EDIT) for session in (first, later)] == ["", ""]
    line = line_for(later, f"git stash; {EDIT}")
    assert (OTHER in line, RULE in line) == (True, False)
    memagent("mute", key, "--undo", "--store", store)
    later.prompt("Go on.")
    assert RULE in line_for(later, EDIT)


def test_one_item_of_a_list_is_muted_and_the_others_hold():
    Path("CLAUDE.md").write_text("## Forbidden\n\n- `git stash`\n- `git rebase`\n")
    memagent("mute", key_in(line_for(conversation(), "git stash")))
    assert [bool(line_for(conversation(), f"git {verb}")) for verb in ("stash", "rebase")] == [False, True]


def test_the_agent_is_not_told_how_to_mute():
    assert "mute" not in conversation().ask(call(EDIT))


def test_a_muted_standing_rule_is_not_recalled():
    conversation("From now on, always indent with tabs.").restart()
    memagent("mute", listed()[-1]["key"])
    assert Session().prompt("Add a greeting.") is None


def test_a_rule_that_was_said_in_one_conversation_can_be_muted_by_the_key_of_its_stop():
    session = conversation("Fix the build. Never edit docs/.")
    key = key_in(line_for(session, "echo > docs/a.md"))
    memagent("mute", key)
    session.prompt("Go on.")
    assert line_for(session, "echo > docs/b.md") == ""
    assert (listed()[-1]["key"], listed()[-1]["muted"]) == (key, True)


@pytest.mark.parametrize("saves", [True, False])
@pytest.mark.parametrize("words", [VAGUE, "We ship on Fridays."], ids=["a listed rule", "other words"])
def test_a_memory_model_cannot_stop_for_a_muted_rule_under_any_key_or_quote(provider, model, saves, words):
    Path("CLAUDE.md").write_text(f"{VAGUE}\n\nWe ship on Fridays.")
    quotes = [words[:-1]]

    def memory(seen):
        key = f"k{len(provider.reviews)}"
        if "<draft n=" not in seen.text:
            return Say(calls=[SILENT])
        if saves:
            return Say(calls=[save(key, quotes[-1]), remind("The project says otherwise.", key)])
        return Say(calls=[("remind", {"text": "The project says otherwise.", "quotes": quotes[-1:]})])

    provider.memory = memory
    key = key_in(line_for(conversation(**model), "git push"))
    assert (key == listed()[0]["key"]) == (words == VAGUE)
    memagent("mute", key)
    quotes.append(words[3:])
    assert line_for(conversation(**model), "git push") == ""
    assert words[:-1] in provider.reviews[-1].text.partition("<not-in-force>")[2]
    memagent("mute", key, "--undo")
    assert line_for(conversation(**model), "git push")


def test_a_mute_holds_for_your_own_agent_too():
    def stop():
        with Sidecar(model="rules", scope="ann").run("Fix the build.", system=RULE) as run:
            return run.check(EDIT)

    assert stop()
    memagent("mute", listed()[0]["key"], "--scope", "ann")
    assert stop() is None


def test_mute_uses_the_store_and_the_scope_of_the_installed_hooks():
    memagent("install", "claude", "--store", "elsewhere.db", "--scope", "shop")
    memagent("mute", listed()[0]["key"])
    assert line_for(conversation(store="elsewhere.db", scope="shop"), EDIT) == ""


@pytest.mark.parametrize("flags", [[], ["--undo"]])
def test_an_unknown_key_is_an_error_that_points_to_the_list(flags):
    with pytest.raises(MemagentError, match="memagent rules"):
        memagent("mute", "no-such-key", *flags)


@pytest.mark.parametrize("erases", ["the scope", "the entry"])
def test_a_mute_is_erased_with_what_it_quotes(store, erases):
    conversation("From now on, never run `npm install`.", store=store, scope="shop").restart()
    flags = ["--store", store, "--scope", "shop"]
    memagent("mute", key := listed(*flags)[-1]["key"], *flags)
    Store(store).erase_scope("shop") if erases == "the scope" else Store(store).forget("shop", key)
    with (database := Database(store)).transaction() as db:
        assert db.execute(text("SELECT * FROM memagent_mutes")).all() == []
    database.engine.dispose()
