"""Kills and many writers, on both stores."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from conftest import ROOT

import memagent


def acknowledged(how, store, count):
    """The keys of each review that a writer was told had been stored."""
    output = subprocess.check_output(
        [sys.executable, ROOT / "tests/support/writers.py", how, store, str(count)], text=True
    )
    return [keys for line in output.splitlines() if (keys := line.split()[1:])]


def test_50_kills_lose_no_acknowledged_review_and_leave_no_half_one(store, stored):
    promised = acknowledged("killed", store, 50)
    reviews = [review for history in stored(store) for review in history.reviews]
    in_reviews = [keys for r in reviews if (keys := [op.saved.key for op in r.operations if op.saved])]
    assert len(promised) > 50
    assert {tuple(keys) for keys in promised} <= {tuple(keys) for keys in in_reviews}
    opened = memagent.Store(store)
    assert sorted(entry["key"] for entry in opened.export("s")) == sorted(
        key for keys in in_reviews for key in keys
    )
    last = opened.export("s")[-1]
    assert opened.search("s", last["content"])[0]["key"] == last["key"]


def test_16_processes_that_create_and_write_one_scope_lose_nothing(store, stored):
    acknowledged("together", store, 16)
    assert len(memagent.Store(store).entries("s")) == 16 * 10 * 2
    assert [len(history.run.steps) for history in stored(store)] == [10] * 16


def test_writers_of_one_key_get_a_version_each_and_one_wins(store):
    def write(number):
        entry = {
            "key": "k",
            "kind": "knowledge",
            "content": f"v{number}",
            "quote": "q",
            "source": "user",
            "step": 0,
        }
        memagent.Store(store).import_("s", [entry])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(16)))
    versions = memagent.Store(store).export("s")
    assert ([version["version"] for version in versions], sum(v["live"] for v in versions)) == (
        [*range(1, 17)],
        1,
    )
