"""What a release stored opens whole. Each dump here was written by that release, through write_store.py."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from loopback import Say, remind, script
from loops import Chat, Messages, client_for, play
from release import write_store

import memagent
from memagent.run import Call
from memagent.store.migrations.versions import v0004_call_arguments

ONLY_0003 = pytest.mark.parametrize("released", ["0003"], indirect=True)


@pytest.fixture(params=["0001", "0003"])
def released(store, request):
    """Loads the dump of one format into `store`, and returns what its release read from it."""
    dump = Path(__file__).with_name(
        f"store-{request.param}-{'postgresql' if '://' in store else 'sqlite'}.sql"
    )
    execute(store, dump.read_text(encoding="utf-8"))
    return json.loads(dump.with_suffix(".json").read_text())


def execute(store, sql):
    if "://" in store:
        with pytest.importorskip("psycopg").connect(store) as db:
            db.execute(sql)
    else:
        with closing(sqlite3.connect(store)) as db:
            db.executescript(sql)


def cut_to(old, new):
    """`new` without the fields that were added since `old`."""
    if isinstance(old, dict):
        return {name: cut_to(old[name], new[name]) for name in old}
    if isinstance(old, list) and len(old) == len(new):
        return [*map(cut_to, old, new)]
    return new


def test_its_runs_reviews_and_entries_read_as_they_did(store, released):
    assert cut_to(released["read"], write_store.read(store)) == released["read"]


def test_a_new_run_recalls_its_entries(store, released, provider, model):
    provider.memory = lambda _: Say(calls=[remind("Deliveries go to Orléans.", "town")])
    with memagent.Sidecar(store=store, scope=write_store.SCOPE, **model).run("Order a mount.") as run:
        assert "Always deliver to Orléans" in run.reminder()


def test_its_run_resumes_with_its_pin(store, released, provider, stored):
    thinker = Messages(thinking={"type": "enabled", "budget_tokens": 1024})
    thinker.history[:] = released["pinned_history"]
    play(
        memagent.wrap(client_for(Messages, provider), model="rules", run_id="thinker", store=store),
        thinker,
        1,
    )
    assert provider.reminded == [1]
    assert [len(history.run.steps) for history in stored(store) if history.run.name == "thinker"] == [4]


@pytest.mark.parametrize("query", ["Orléans", "orleans", "DELIVER"])
def test_its_entries_and_steps_are_found(store, released, query):
    hits = memagent.Store(store).search(write_store.SCOPE, query)
    assert {hit["kind"] for hit in hits if "Orléans" in hit["content"]} == {"knowledge", "step"}


def test_its_entries_can_be_forgotten(store, released):
    memagent.Store(store).forget(write_store.SCOPE, "town")
    assert memagent.Store(store).search(write_store.SCOPE, "orleans") == []


@ONLY_0003
def test_its_calls_get_their_arguments_back(store, released, stored):
    (history,) = (history for history in stored(store) if history.run.name == "tools")
    calls = [call.input for step in history.run.steps for call in step.reply.calls]
    assert calls[:4] == [arguments for _, arguments in write_store.CALLS[:4]]
    assert [review.draft.calls[0].input for review in history.reviews if review.stopped] == [
        write_store.FORBIDDEN
    ]


@ONLY_0003
def test_its_run_with_tool_calls_goes_on(store, released, provider, stored):
    agent, before = write_store.tool_agent(), {history.run.id for history in stored(store)}
    agent.history += [{"role": "assistant", "content": "Done."}, {"role": "user", "content": "One more."}]
    provider.agent = script(Say(calls=[("Edit", write_store.FORBIDDEN)]), then=Say("I will not."))
    settings = {"model": "rules", "preset": "check", "run_id": "tools", "scope": write_store.TOOL_SCOPE}
    play(memagent.wrap(client_for(Chat, provider), store=store, **settings), agent, 1)
    assert agent.history[-1]["content"] == "I will not."
    assert {history.run.id for history in stored(store)} == before
    (run,) = (history.run for history in stored(store) if history.run.name == "tools")
    assert [step.reply.text for step in run.steps[len(write_store.CALLS) :]] == ["Done.", "I will not."]


@ONLY_0003
def test_more_steps_than_one_batch_are_all_converted(store, released, stored):
    turns = json.dumps(
        [{"source": "agent", "text": "", "calls": [{"name": "f", "arguments": "a=1", "id": ""}]}]
    )
    rows = (
        f"SELECT id, {number}, '', 0, '{turns}', false FROM memagent_runs WHERE name = 'tools'"
        for number in range(10, 460)
    )
    execute(store, ";".join(f"INSERT INTO memagent_steps {row}" for row in rows))
    (run,) = (history.run for history in stored(store) if history.run.name == "tools")
    assert [step.reply.calls[0].input for step in run.steps[9:]] == [{"a": 1}] * 450


@given(
    st.lists(st.sampled_from([*'=, "[]{}1', "a", "b", "command", "path", "timeout", "NaN", "1e999", ", "]))
)
def test_any_stored_call_is_converted_to_one_with_the_same_text(pieces):
    call = Call("tool", v0004_call_arguments.parse_arguments("tool", "".join(pieces)))
    assert call.arguments == "".join(pieces)
    assert json.loads(json.dumps(call.input, allow_nan=False)) == call.input


@pytest.mark.parametrize("released", ["0001"], indirect=True)
@pytest.mark.parametrize("store", ["postgresql"], indirect=True)
def test_its_words_leave_postgresqls_statistics(store, released):
    with pytest.importorskip("psycopg").connect(store, autocommit=True) as db:
        statistics = "SELECT string_agg(pg_stats::text, '') FROM pg_stats WHERE schemaname = 'public'"
        db.execute("ANALYZE")
        assert "deliver" in db.execute(statistics).fetchone()[0]
        memagent.Store(store).scopes()
        assert "deliver" not in db.execute(statistics).fetchone()[0]
