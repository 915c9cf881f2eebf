"""Entries that outlive a run, on both stores."""

import queue
import subprocess
import sys
import textwrap
import time

import pytest
from loopback import SILENT, Raw, Say, remind, save, script, shell
from loops import Chat, client_for, play

import memagent
from memagent._support import lifecycle
from memagent.run import Turn
from memagent.runtime import closing
from memagent.runtime.registry import Caller

SOUNDBAR = "Order 7: Sonos Arc soundbar, 114 cm wide"


@pytest.fixture
def visit(provider, model, store):
    """Plays one run, in which the memory model makes these calls at its first review of a step."""

    def run(task, *calls, result="ok", scope="home", **settings):
        provider.reviews.clear()
        todo = [Say(calls=[*calls, SILENT])]
        provider.memory = lambda seen: (
            todo.pop() if todo and "<step n=1>" in seen.text else Say(calls=[SILENT])
        )
        with memagent.Sidecar(store=store, scope=scope, **model | settings).run(task) as handle:
            handle.reminder()
            handle.record("look", result)
            return handle.reminder()

    return run


@pytest.fixture
def live(store):
    return lambda scope="home": [
        (e["key"], e["context"], e["content"], e["version"]) for e in memagent.Store(store).entries(scope)
    ]


def test_only_lasting_entries_with_evidence_outlive_the_run(provider, visit, live):
    status = ("memory_update_status", {"content": "half way"})
    calls = [
        save("bar", SOUNDBAR, lasting=True),
        save("today", "leave tests/ alone"),
        save("guess", "?!", lasting=True),
    ]
    visit("Today, leave tests/ alone.", status, *calls, result=SOUNDBAR)
    assert live() == [("bar", "", SOUNDBAR, 1)]
    note = visit("Find a mount.", remind("The soundbar is 114 cm wide.", "bar"))
    first = provider.reviews[0].text
    assert ("Step 1 is next" in first, "[bar]" in first, "[today]" in first, "half way" in first) == (
        True,
        True,
        False,
        False,
    )
    assert "in an earlier run, less than an hour ago" in note


def test_a_recalled_entry_shows_its_age(visit, store):
    old = {"key": "bar", "kind": "knowledge", "content": "Arc", "quote": "Arc", "source": "user", "step": 0}
    memagent.Store(store).import_("home", [old | {"at": time.time() - 7.5 * 86_400}])
    assert "the user, in an earlier run, 7 days ago" in visit("Find a mount.", remind("It is an Arc.", "bar"))


def test_scopes_that_look_alike_are_apart(provider, visit, live, store):
    names = ["a", "A", "a/b", "a%", "a_", "a\x00"]
    for number, name in enumerate(names):
        visit(f"My code is code{number}x.", save("code", f"code{number}x", lasting=True), scope=name)
        assert not any(f"code{other}x" in seen.text for seen in provider.reviews for other in range(number))
    for number, name in enumerate(names):
        assert live(name) == [("code", "", f"code{number}x", 1)]
        assert {hit["content"] for hit in memagent.Store(store).search(name, "code")} == {
            f"code{number}x",
            f"My code is code{number}x.",
        }


def test_a_preference_changes_only_in_its_own_context(visit, live):
    def style(words, context):
        return save("style", words, context=context, lasting=True)

    visit("Short at work, long at home.", style("Short at work", "work"), style("long at home", "personal"))
    visit("Bullets at work now.", style("Bullets at work", "work"))
    assert live() == [("style", "personal", "long at home", 1), ("style", "work", "Bullets at work", 2)]


def test_a_user_ends_a_lasting_entry_and_a_tool_cannot(visit, live):
    visit("No nuts.", save("nuts", "No nuts", lasting=True))
    visit("Cook.", ("memory_delete", {"key": "nuts", "quote": "Nuts are fine"}), result="Nuts are fine")
    assert len(live()) == 1
    visit("Nuts are fine.", ("memory_delete", {"key": "nuts", "quote": "Nuts are fine"}))
    assert live() == []


def test_an_entry_recalled_in_50_later_runs_is_stored_once(provider, model, store):
    sidecar = memagent.Sidecar(store=store, scope="home", **model)
    for number in range(51):
        reworded = [
            save(key, SOUNDBAR, f"Wording {number}", lasting=True) for key in ("bar", f"bar-{number}")
        ]
        provider.memory = lambda _, calls=reworded[: 1 + bool(number)]: Say(calls=[*calls, SILENT])
        with sidecar.run("Find a mount for my soundbar." if number else SOUNDBAR):
            pass
    assert len(memagent.Store(store).export("home")) == 1


def test_what_was_never_saved_can_be_found_quoted_and_recalled(provider, visit):
    visit("Buy a soundbar.", result="filler line\n" * 500 + SOUNDBAR + "\nfiller line" * 500)
    note = visit(
        "Which mount fits my soundbar?", save("bar", "114 cm wide"), remind("It is 114 cm wide.", "bar")
    )
    assert SOUNDBAR in provider.reviews[0].text
    assert 'tool output, in an earlier run, less than an hour ago: "114 cm wide"' in note


def test_an_old_entry_of_a_large_scope_is_found_by_search(provider, visit, store):
    facts = [
        {"key": f"k{n}", "content": f"Server host{n}x runs job{n}x", "quote": "q", "source": "tool"}
        for n in range(300)
    ]
    memagent.Store(store).import_("home", [fact | {"kind": "knowledge", "step": 1} for fact in facts])
    visit("Check things.", result="cannot reach host7x")
    assert ["[k7]" in seen.text for seen in provider.reviews] == [False, True]


def test_a_run_in_progress_sees_what_others_change_and_forget(provider, model, visit, store):
    visit("Use tabs.", save("indent", "Use tabs", lasting=True))
    with memagent.Sidecar(store=store, scope="home", **model).run("Format it.") as run:

        def bank():
            run.record("look", "ok")
            run.reminder()
            return provider.reviews[-1].text.partition("<bank>")[2].partition("</bank>")[0]

        assert "Use tabs" in bank()
        visit("Use spaces.", save("indent", "Use spaces", lasting=True))
        assert ("Use spaces" in (shown := bank()), "Use tabs" in shown) == (True, False)
        memagent.Store(store).forget("home", "indent")
        assert "indent" not in bank()


@pytest.mark.parametrize("preset", ["standard", "lean"])
def test_the_last_steps_are_reviewed_when_the_decorated_call_returns(provider, store, live, preset):
    provider.agent = lambda _: Say("I have ordered the Arc.")
    provider.memory = lambda _: Say(calls=[save("bar", "ordered the Arc", lasting=True), SILENT])

    @memagent.with_memory(store=store, scope=lambda customer: f"shop/{customer}", preset=preset)
    def serve(customer):
        play(client_for(Chat, provider), Chat(), 1)

    serve("ann")
    assert (live("shop/ann"), len(provider.reviews)) == ([("bar", "", "ordered the Arc", 1)], 1)


def test_the_last_steps_are_reviewed_when_a_run_goes_idle(provider, store, live, monkeypatch, settle):
    lifecycle.finish()
    monkeypatch.setattr(closing, "IDLE_SECONDS", 0.1)
    play(
        memagent.wrap(client_for(Chat, provider), model="rules", store=store, scope="home"),
        Chat("Always use uv."),
        1,
    )
    give_up = time.monotonic() + 30
    while not live() and time.monotonic() < give_up:
        time.sleep(0.05)
    assert [content for *_, content, _ in live()] == ["Always use uv."]


@pytest.mark.parametrize("preset", ["check", "standard", "lean"])
def test_the_users_last_words_are_stored_long_before_the_run_is_idle(provider, model, monkeypatch, preset):
    """So a signal that comes a few seconds later loses nothing."""
    lifecycle.finish()
    monkeypatch.setattr(closing, "QUIET_SECONDS", 0.05)
    provider.agent = lambda _: Say("Noted.")
    provider.memory = lambda _: Say(calls=[save("cat", "My cat is Tom", lasting=True), SILENT])
    announced = queue.Queue()
    client = client_for(Chat, provider)
    client = memagent.wrap(client, scope="home", preset=preset, on_review=announced.put, **model)
    play(client, Chat("My cat is Tom."), 1)
    announced.get(timeout=30)
    assert [entry["quote"] for entry in memagent.Store().entries("home")] == ["My cat is Tom"]


@pytest.mark.parametrize(("age", "read_only", "reviews"), [(0, False, 1), (180, False, 0), (0, True, 0)])
def test_the_next_run_does_the_closing_review_of_a_dead_process(
    provider, model, store, stored, monkeypatch, age, read_only, reviews
):
    """A run that may still be going on is left alone, and so is one that only reads the scope."""
    provider.memory = lambda _: Say(calls=[save("tool", "Always use uv", lasting=True), SILENT])
    sidecar = memagent.Sidecar(store=store, **model)
    dead = sidecar.open_run([Turn("user", "Always use uv.")], Caller(scope="home", read_only=read_only))
    stored(store)
    with closing._watch.changed:
        closing._watch.runs.clear()
    monkeypatch.setattr(closing, "_ABANDONED_AFTER", age)
    for _ in range(2):
        reminder = sidecar.open_run([Turn("user", "Add a test.")], Caller(scope="home")).before_call()
        assert ("use uv" in (reminder.note if reminder else "")) == bool(reviews)
    assert [len(history.reviews) for history in stored(store) if history.run.id == dead.run.id] == [reviews]


@pytest.mark.parametrize("kind", ["OpenAI", "AsyncOpenAI"])
def test_the_last_steps_are_reviewed_at_exit(provider, store, live, kind):
    provider.memory = lambda _: Say(calls=[save("tool", "Use uv", lasting=True)])
    program = f"""
        import asyncio, inspect, memagent, openai
        client = openai.{kind}(base_url={provider.url!r}, api_key="k")
        client = memagent.wrap(client, store={store!r}, scope="home")
        call = client.chat.completions.create(model="m", messages=[{{"role": "user", "content": "Use uv."}}])
        inspect.iscoroutine(call) and asyncio.run(call)
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(program)], check=True, timeout=60)
    assert live() == [("tool", "", "Use uv", 1)]


def test_rules_carries_a_standing_wish_and_not_the_rule_of_one_task(store):
    sidecar = memagent.Sidecar(model="rules", store=store, scope="repo")
    with sidecar.run("Fix it, but leave tests/ alone. From now on, use uv."):
        pass
    with sidecar.run("Add a test.") as run:
        note = run.reminder()
    assert ("use uv" in note, "tests/" in note) == (True, False)


@pytest.mark.parametrize("run_id", ["job-7", None])
@pytest.mark.usefixtures("standard")
def test_several_sidecars_take_turns_at_one_run(provider, store, stored, run_id):
    provider.agent = script(shell("make"), shell("ls"), shell("pwd"), shell("make"), then=shell("ls"))
    clients = [
        memagent.wrap(client_for(Chat, provider), model="rules", store=store, run_id=run_id) for _ in range(2)
    ]
    agent = Chat(output=iter(["Error: no rule", "a", "b", "Error: no rule", "c", "d"]).__next__)
    for step in range(6):
        play(clients[step % 2], agent, 1)
        stored(store)
    (history,) = stored(store)
    assert [review.before_step for review in history.reviews] == [2, 3, 4, 5, 6]
    assert (len(history.run.steps), provider.reminded) == (6, [5])


def test_a_late_closing_review_does_not_bring_back_an_older_preference(provider, model, visit, store, live):
    with memagent.Sidecar(store=store, scope="home", **model).run("Keep answers short."):
        visit("Make answers long.", save("length", "answers long", lasting=True))
        provider.memory = lambda _: Say(calls=[save("length", "answers short", lasting=True)])
    assert [content for *_, content, _ in live()] == ["answers long"]


def test_search_does_not_bring_back_a_rule_that_the_user_ended(provider, visit, live):
    rule = save("branch", "Always deploy from legacy", lasting=True)
    visit("Always deploy from legacy.", rule)
    visit("Drop that rule.", ("memory_delete", {"key": "branch", "quote": "Drop that rule"}))
    visit("Time to deploy.", rule)
    assert (live(), "[since replaced or withdrawn]" in provider.reviews[0].text) == ([], True)


def test_a_closing_review_that_got_no_answer_is_tried_again(provider, store, live):
    provider.memory = script(Raw(429), then=Say(calls=[save("tool", "Use uv", lasting=True)]))
    memagent.with_memory(store=store, scope="home")(play)(client_for(Chat, provider), Chat("Use uv."), 1)
    assert live() == []
    lifecycle.finish()
    assert live() == [("tool", "", "Use uv", 1)]
