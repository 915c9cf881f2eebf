"""A store grows with what is new: a fork holds only its own steps, and only words are indexed."""

import base64
import random
import time

import pytest
from sqlalchemy import func, select, update

import memagent
from memagent._support.faults import Faults
from memagent.run import Run, Step, Turn
from memagent.store import reads, tables
from memagent.store.changes import NewRun, NewStep
from memagent.store.client import StoreClient


@pytest.fixture
def client(store):
    return StoreClient(store, Faults())


def add(client, run_id, *results, parent=None, shared=0):
    steps = [Step(Turn("agent", "look"), (Turn("tool", result),)) for result in results]
    run = Run(run_id, (Turn("user", "Task"),), (parent.steps[:shared] if parent else []) + steps, scope="s")
    client.put(NewRun(run, time.time(), parent.id if parent else "", shared=shared))
    for number, step in enumerate(steps, shared + 1):
        client.put(NewStep(run, number, f"{run_id}{number}", step))
    return run


def fetch(client, query):
    client.flush(60)
    with client.database.transaction() as db:
        return db.scalars(query).all()


def count(client, table):
    return fetch(client, select(func.count()).select_from(table))[0]


def found(store, query):
    return [hit["run"] for hit in memagent.Store(store).search("s", query) if hit["kind"] == "step"]


@pytest.fixture
def family(client):
    root = add(client, "root", "apple", "birch", "cedar")
    child = add(client, "child", "daisy", "elder", parent=root, shared=2)
    grandchild = add(client, "grandchild", "fennel", parent=child, shared=3)
    early = add(client, "early", "gorse", parent=grandchild, shared=1)
    client.flush(60)
    return root, child, grandchild, early


def test_a_search_stores_one_step_for_each_call(client):
    best = add(client, "start", "first")
    for level in range(1, 101):
        best, _ = (add(client, f"{name}{level}", name, parent=best, shared=level) for name in "ab")
    assert count(client, tables.steps) == 201
    assert client.history(best.id).run.steps == best.steps


@pytest.mark.parametrize("skip", [0, 1, 3, 9])
def test_a_fork_reads_whole(client, family, skip):
    assert [client.history(run.id, skip).run.steps for run in family] == [run.steps[skip:] for run in family]


def test_a_summary_counts_shared_steps(client, family):
    with client.database.transaction() as db:
        assert {s.run.id: s.steps for s in reads.summaries(db, 9)} == {r.id: len(r.steps) for r in family}


@pytest.mark.parametrize("old", [["root"], ["child"], ["root", "child"]])
def test_a_fork_outlives_its_pruned_ancestors(client, store, family, old):
    with client.database.transaction(write=True) as db:
        db.execute(update(tables.runs).where(tables.runs.c.id.in_(old)).values(started=0))
        db.execute(update(tables.steps).where(tables.steps.c.run_id.in_(old)).values(at=0))
    assert memagent.Store(store).prune(1)["runs"] == len(old)
    left = [run for run in family if run.id not in old]
    assert [client.history(run.id).run.steps for run in left] == [run.steps for run in left]
    assert found(store, "apple")
    assert found(store, "daisy")


def test_erasing_a_run_takes_its_forks_and_leaves_its_parent(client, store, family):
    assert memagent.Store(store).erase_run("child") == 3
    assert fetch(client, select(tables.steps.c.run_id)) == ["root"] * 3


def test_forgetting_reaches_shared_steps_and_copies_none(client, store, family):
    entry = {
        "key": "k",
        "kind": "knowledge",
        "content": "apple",
        "quote": "apple",
        "source": "user",
        "step": 1,
    }
    memagent.Store(store).import_("s", [entry])
    before = count(client, tables.passages)
    memagent.Store(store).forget("s", "k")
    assert {client.history(run.id).run.steps[0].results[0].text for run in family} == {"[forgotten]"}
    assert count(client, tables.passages) == before - 1


def test_a_fork_holds_the_steps_that_its_parent_lacks(client):
    parent = add(client, "parent", "apple")
    parent.steps.append(Step(Turn("agent", "look"), (Turn("tool", "never written"),)))
    fork = add(client, "fork", "birch", parent=parent, shared=2)
    client.flush(60)
    assert client.history("fork").run.steps == fork.steps


def test_a_fork_of_an_erased_run_is_not_stored(client, store):
    parent = add(client, "parent", "apple")
    memagent.Store(store).erase_run("parent")
    add(client, "fork", "birch", parent=parent, shared=1)
    assert count(client, tables.runs) == 0


def test_adding_a_run_again_leaves_the_index_as_it_is(client):
    add(client, "run", "apple")
    before = fetch(client, select(tables.passages.c.id))
    add(client, "run", "apple")
    assert fetch(client, select(tables.passages.c.id)) == before


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes])
def test_encoded_data_is_not_indexed_and_the_words_around_it_are(client, store, encode):
    run = add(client, "run", f"apple\n{encode(random.Random(0).randbytes(7_500_000)).decode()}\nbirch")
    assert count(client, tables.passages) == 3
    assert found(store, "birch") == ["run"]
    assert client.history("run", within=60).run.steps == run.steps


def test_a_list_of_digests_is_indexed(client, store):
    digests = [random.Random(seed).randbytes(32).hex() for seed in range(9)]
    add(client, "run", "\n".join(digests))
    assert found(store, digests[4])


def test_only_the_ends_of_a_very_long_turn_are_indexed(client, store):
    add(client, "run", f"apple {'row of a table, ' * 200_000} birch")
    assert count(client, tables.passages) < 300
    assert found(store, "apple") == ["run"]
    assert found(store, "birch") == ["run"]
