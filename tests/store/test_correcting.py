"""What the operator sets, and what an import refuses."""

import json

import pytest
from typer.testing import CliRunner

import memagent
from memagent.cli import bank
from memagent.memory.agent import Answer
from memagent.memory.tools import ToolCall


class Playing:
    """A memory agent whose next answer is whatever `then` returns."""

    def __init__(self):
        self.then, self.questions = list, []

    def answer(self, question):
        self.questions.append(question)
        calls, self.then = self.then(), list
        return Answer([*calls, ToolCall("stay_silent", {})])


def saving(key, quote):
    return ToolCall("memory_save_knowledge", {"key": key, "content": quote, "quote": quote, "lasting": True})


def entry(key, content, **more):
    fields = {"key": key, "kind": "knowledge", "content": content, "quote": content}
    return fields | {"source": "user", "step": 0} | more


def live(opened):
    return [(found["content"], found["source"]) for found in opened.entries("s")]


def test_set_ends_the_live_versions_of_every_source_and_context(store):
    opened = memagent.Store(store)
    old = [entry("home", "Ash"), entry("home", "Birch", source="tool"), entry("home", "Fir", context="work")]
    opened.import_("s", [*old, entry("pet", "Cat")])
    assert opened.set("s", "home", "Elm Road") == opened.entries("s")[-1]
    assert live(opened) == [("Cat", "user"), ("Elm Road", "operator")]
    assert len(opened.history("s", "home")) == 4
    assert opened.search("s", "Birch") == []


@pytest.fixture
def opened():
    return memagent.Store(":memory:")


def test_set_with_a_context_leaves_the_others(opened):
    opened.import_("s", [entry("home", "Ash"), entry("home", "Fir", context="work")])
    opened.set("s", "home@work", "Elm")
    assert live(opened) == [("Ash", "user"), ("Elm", "operator")]


def test_setting_the_same_again_makes_no_version(opened):
    assert [opened.set("s", "home", text)["version"] for text in ("Elm", "Elm", "ELM")] == [1, 1, 2]


def test_a_correction_keeps_the_cue(opened):
    opened.import_("s", [entry("home", "Ash", cue="ship")])
    assert opened.set("s", "home", "Elm")["cue"] == "ship"


def test_a_key_with_spaces_is_written_so_that_a_model_can_cite_it(opened):
    opened.import_("s", [entry("home address", "Ash")])
    assert opened.set("s", "home address", "Elm")["key"] == "home-address"
    assert [version["live"] for version in opened.history("s", "home address")] == [False, True]


def test_set_masks_secrets(opened):
    assert opened.set("s", "db", "Use password=hunter22")["quote"] == "Use password=[secret]"


@pytest.mark.parametrize(
    ("scope", "key", "text", "cause"),
    [
        ("", "k", "x", "scope"),
        ("s", " ", "x", "key"),
        ("s", "k", " ", "some text"),
        ("s", "k", "x" * 1001, "1,001 characters, and may have at most 1,000"),
    ],
)
def test_set_names_what_is_wrong(opened, scope, key, text, cause):
    with pytest.raises(memagent.StoreError, match=cause):
        opened.set(scope, key, text)


@pytest.mark.parametrize(
    "call",
    [
        saving("home", "Birch Way"),
        saving("home@weekdays", "Birch Way"),
        ToolCall("memory_delete", {"key": "home", "quote": "I left Ash Lane"}),
    ],
    ids=["save", "save in a context", "delete"],
)
def test_a_review_that_had_not_seen_the_correction_cannot_undo_it(store, call):
    opened, agent = memagent.Store(store), Playing()
    opened.import_("s", [entry("home", "Ash Lane")])
    agent.then = lambda: opened.set("s", "home", "Elm Road") and [call]
    with memagent.Sidecar(model=agent, store=store, scope="s").run("I left Ash Lane for Birch Way.") as run:
        run.reminder()
    assert live(opened) == [("Elm Road", "operator")]


def test_a_model_that_quotes_the_operator_makes_no_entry_of_the_operators(tmp_path):
    opened, agent = memagent.Store(tmp_path / "s.db"), Playing()
    opened.set("s", "home", "Deliver to Elm Road")
    agent.then = lambda: [saving("street", "Elm Road")]
    with memagent.Sidecar(model=agent, store=tmp_path / "s.db", scope="s").run("Order it.") as run:
        run.reminder()
    assert live(opened) == [("Deliver to Elm Road", "operator")]


def test_a_run_in_progress_has_the_correction_at_its_next_review(store):
    opened, agent = memagent.Store(store), Playing()
    opened.import_("s", [entry("home", "Ash Lane")])
    with memagent.Sidecar(model=agent, store=store, scope="s").run("Order it.") as run:
        run.reminder()
        opened.set("s", "home", "Elm Road")
        run.record("look", "ok")
        run.reminder()
    assert [[held.content for held in asked.bank] for asked in agent.questions] == [
        ["Ash Lane"],
        ["Elm Road"],
    ]


def test_an_import_does_not_replace_the_operators_entry_and_an_export_carries_it(opened):
    opened.set("s", "home", "Elm")
    opened.import_("s", [entry("home", "Ash")])
    assert live(opened) == [("Elm", "operator")]
    opened.import_("copy", opened.export("s"))
    assert opened.export("copy") == opened.export("s")


def test_an_import_keeps_every_field_of_an_entry(opened):
    more = {"version": 3, "tool": "t", "outcome": "failed", "context": "c", "cue": "q", "run": "r", "at": 5.0}
    whole = entry("k", "Fine", lasting=True, live=False, **more)
    opened.import_("s", [whole])
    assert opened.export("s") == [whole]


def test_an_import_names_every_wrong_field_of_every_entry(opened):
    with pytest.raises(memagent.StoreError) as refusal:
        opened.import_(
            "s", [{"key": "a@b", "step": -1, "live": "no"}, entry("k", "Fine"), entry("k", " "), 7]
        )
    first, *others = str(refusal.value).split(".\n")
    named = [problem.partition(":")[0] for problem in first.removeprefix("entry 1: ").split("; ")]
    assert named == ["key", "kind", "content", "quote", "source", "step", "live"]
    assert others == ["entry 3: content: must not be empty", "entry 4 is not an object"]


def test_an_imported_entry_with_no_quote_is_recalled_by_its_content(tmp_path):
    memagent.Store(tmp_path / "s.db").import_("s", [entry("tool", "Always use uv.", quote=" ")])
    with memagent.Sidecar(model="rules", store=tmp_path / "s.db", scope="s").run("Add a test.") as run:
        assert "Always use uv." in run.reminder()


def test_bank_set_creates_the_store_and_prints_the_entry():
    done = CliRunner().invoke(bank.app, ["set", "home", "Elm Road", "--scope", "s", "--json"])
    assert [json.loads(done.stdout)] == memagent.Store().entries("s")


def test_a_run_in_progress_drops_its_own_versions_for_the_correction(tmp_path):
    opened, agent = memagent.Store(tmp_path / "s.db"), Playing()
    agent.then = lambda: [saving("home", "Ash Lane"), saving("home@work", "Birch Way")]
    with memagent.Sidecar(model=agent, store=tmp_path / "s.db", scope="s").run("Ash Lane, Birch Way") as run:
        for _ in range(2):
            run.record("look", "ok")
            run.reminder()
            opened.set("s", "home", "Elm Road")
    assert [held.content for held in agent.questions[-1].bank] == ["Elm Road"]
