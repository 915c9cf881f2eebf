"""Marks and outcomes, and what stats makes of them."""

import gzip
import json
from dataclasses import replace
from pathlib import Path

import pytest
from stories import MONDAY, checked, review, run, save, save_all
from typer.testing import CliRunner

from benchmarks.holdout import CASES, simulate
from memagent import MemagentError, Store, StoreError
from memagent._support.usage import Usage
from memagent.cli import app
from memagent.store import tables
from memagent.store.database import Database
from memagent.store.measuring import Trial, holdout

KEY = "sk-ant-api03-" + "Zq8xW3vB7nM2kL9p" * 3


def said(*arguments, store="store.db", input=None):
    return CliRunner().invoke(app, [*map(str, arguments), "--store", store], input, catch_exceptions=False)


def stats(*flags, **where):
    return json.loads(said("stats", "--json", *flags, **where).stdout)


def listed(*flags, **where):
    return [json.loads(line) for line in said("runs", "--json", *flags, **where).stdout.splitlines()]


def outcomes(**where):
    return {it["run"]: it["passed"] for it in listed(**where) if it["passed"] is not None}


def lines(*arguments, **where):
    return [" ".join(line.split()) for line in said(*arguments, **where).stdout.splitlines()]


def test_marks_are_counted_and_lead_to_their_runs_and_entries(store):
    save_all(store)
    assert stats(store=store)["good_share"] is None
    for mark in (("support", 3, "good"), ("support", 3, "bad"), ("support", 4, "bad"), ("check", 3, "good")):
        said("feedback", *mark, store=store)
    figures = stats(store=store)
    assert figures["feedback"] == {"good": 1, "bad": 2}
    assert figures["good_share"]["interval"] == pytest.approx([0.0615, 0.7923], abs=1e-4)
    assert figures["bad_entries"] == [
        {"scope": "mia", "key": "tier", "content": "Silver", "good": 0, "bad": 2}
    ]
    assert stats("--scope", "repo", store=store)["feedback"] == {"good": 1, "bad": 0}
    for kind, expected in {"good": "checked", "bad": "support", "unmarked": "support"}.items():
        assert [it["run"] for it in listed("--with", kind, store=store)] == [expected]
    assert [it["run"] for it in listed("--sort", "reminders", store=store)][:2] == ["support", "checked"]
    assert "Of the marked reminders, 33% are good (95% interval: 6% to 79%)." in lines("stats", store=store)


def test_a_note_is_masked_stays_text_and_is_erased_with_its_run(store):
    save_all(store)
    said("feedback", "support", 4, "bad", "--note", f"[red]zebra\x07\x00 {KEY}", store=store)
    said("outcome", "support", "fail", store=store)
    shown = lines("show", "support", store=store)
    assert "outcome failed" in shown
    [mark] = [line for line in shown if line.startswith("marked bad: [red]zebra")]
    assert KEY not in mark
    assert "\x07" not in mark
    Store(store).erase_run("support")
    assert stats(store=store)["feedback"] == {"good": 0, "bad": 0}
    assert outcomes(store=store) == {}
    with Database(store).transaction() as db:
        assert "zebra" not in str(
            [db.execute(table.select()).all() for table in tables.metadata.sorted_tables]
        )


@pytest.mark.parametrize(
    ("method", "arguments", "cause"),
    [
        ("set_outcome", ("support", "fail"), "True or False, not 'fail'"),
        ("set_outcome", ("support", None), "True or False"),
        ("set_outcome", ("supp", True), "no run 'supp'"),
        ("set_outcome", ("", True), "no run ''"),
        ("set_feedback", ("support", 2, "good"), "its reminders are at 3, 4, 5"),
        ("set_feedback", ("support", 3, "fine"), "'good' or 'bad'"),
        ("set_feedback", ("support", 3, "bad", "x" * 2001), "at most 2,000"),
    ],
)
def test_a_wrong_mark_or_outcome_is_refused_with_its_cause(method, arguments, cause):
    save_all("store.db")
    with pytest.raises(StoreError, match=cause):
        getattr(Store("store.db"), method)(*arguments)


def test_a_name_stands_for_one_conversation(store):
    live = run("live", name="chat")
    shared = [run(scope, name="1", scope=scope) for scope in ("ann", "bob@key-1")]
    replays = [
        run(id, name=name, replayed=True) for id, name in (("r", "chat"), ("r1", "log"), ("r2", "log"))
    ]
    save(store, live, replace(run("fork", name="chat"), parent="live"), *shared, *replays)
    kept = Store(store)
    with pytest.raises(StoreError, match=r"several runs have the name '1'.*give a scope or an id"):
        kept.set_outcome("1", True)
    kept.set_outcome("chat", True)
    kept.set_outcome("log", False)
    kept.set_outcome(1, True, scope="bob")
    said("outcome", "--file", "-", input="run,scope,passed\n1,ann,no\n", store=store)
    expected = {"live": True, "fork": True, "r1": False, "r2": False, "bob@key-1": True, "ann": False}
    assert outcomes(store=store) == expected


def test_the_holdout_counts_its_own_runs_and_each_family_once(store):
    family = [
        replace(run(id, held_out=False, started=MONDAY + n), parent=parent)
        for n, (id, parent) in enumerate([("root", ""), ("fork", "root"), ("twig", "fork")])
    ]
    save(store, run("earlier"), run("replay", held_out=True, replayed=True))
    assert stats(store=store)["holdout"] is None
    save(store, *family, run("silent", held_out=True), run("open", held_out=True))
    assert stats(store=store)["holdout"]["interval"] is None
    said("outcome", "--file", "-", input="earlier,1\nreplay,1\nroot,0\nfork,1\nsilent,0\n", store=store)
    figures = stats(store=store)["holdout"]
    assert figures["with_memory"] == {"runs": 1, "passed": 1}
    assert figures["without_memory"] == {"runs": 1, "passed": 0}
    assert figures["no_outcome"] == {"with_memory": 0, "without_memory": 1}
    assert "without memory 1 0 0.0% 1" in lines("stats", store=store)
    assert "holdout held out: memory stayed silent" in lines("show", "silent", store=store)


@pytest.mark.parametrize(
    ("ours", "theirs", "verdict"),
    [
        ((150, 200), (110, 200), "Memory helped: the pass rate was 20.0 percentage points higher"),
        ((110, 200), (150, 200), "Memory harmed: the pass rate was 20.0 percentage points lower"),
        ((100, 200), (100, 200), "no clear difference yet: about 2,700 more runs"),
        ((90, 90), (0, 4), "too early to tell: about 120 more runs"),
    ],
)
def test_the_verdict_is_one_plain_sentence(ours, theirs, verdict):
    sides = (False, *ours), (True, *theirs)
    trials = [Trial("", held_out, n < passed) for held_out, passed, runs in sides for n in range(runs)]
    assert verdict in holdout(trials)["verdict"]


@pytest.mark.parametrize(
    ("case", "least_found"),
    [
        ("100 runs, 2% pass", 0),
        ("400 runs, a 10% holdout, a gain of 25 points", 0.8),
        ("one scope with 320 of 400 runs, a gain of 20 points", 0.7),
        ("3 scopes of 133 runs, a gain of 20 points", 0.8),
        ("12 scopes of 100 runs, no gain on average", 0),
    ],
)
def test_the_interval_covers_the_truth_and_finds_a_real_gain(case, least_found):
    covered, found = simulate(CASES[case], repeats=150)
    assert covered >= 0.92
    assert found >= least_found if least_found else found <= 0.05


def test_stops_are_counted_by_what_the_agent_did_next():
    stop = checked().reviews[1]
    reactions = enumerate(["changed", "changed", "insisted", ""])
    save("store.db", run("a", reviews=[replace(stop, id=str(n), reaction=it) for n, it in reactions]))
    assert stats()["stops"] == {"changed": 2, "insisted": 1}
    assert "After a stop, the agent changed course 2 times and insisted 1 time." in lines("stats")


@pytest.mark.parametrize(
    ("costs", "bill"),
    [
        ([(Usage(calls=1, cost=0.01), 0.1), (Usage(calls=1, cost=0.05), None), (Usage(), 0.1)], (20, 0.05)),
        ([(Usage(calls=1, cost=0.01), None), (Usage(calls=2, cost=0.5, assumed_cost=1), 0.1)], (10, None)),
        ([(Usage(calls=1), 0.1), (Usage(), 0.1)], (None, None)),
    ],
)
def test_the_bill_takes_no_unknown_cost_for_zero(costs, bill):
    save("store.db", *(run(str(n), reviews=[review(1, usage=usage)]) for n, (usage, _) in enumerate(costs)))
    with Database("store.db").transaction(write=True) as db:
        for n, (_, cost) in enumerate(costs):
            db.execute(tables.runs.update().where(tables.runs.c.id == str(n)).values(agent_cost=cost))
    assert tuple(stats()["bill"].values()) == pytest.approx(bill)


@pytest.fixture
def load():
    save("store.db", run("a", name="1042"), run("b", name="zoë, 2"), run("c", name="c3"))

    def load(data, **columns):
        Path("outcomes").write_bytes(data.encode() if isinstance(data, str) else data)
        problems = Store("store.db").load_outcomes("outcomes", **columns)["problems"]
        return [problem.removeprefix("outcomes, ") for problem in problems]

    return load


FILES = {
    "a BOM and CRLF": '\ufeffrun_id,outcome\r\n1042,pass\r\n\r\n"zoë, 2",fail\r\n,\r\n',
    "UTF-16 with tabs": "Run ID\tPassed?\n1042\tTRUE\nzoë, 2\tFALSE\n".encode("utf-16"),
    "semicolons under a title": "sep=;\nChats, May;;\nid;Result;CHAT_ID\n1;Yes;1042,0\n2;No;zoë, 2\n",
    "gzip with no header": gzip.compress('1042.0,1.0\n"zoë, 2",0.0\n1042,1\n'.encode()),
    "a long cell, and two files joined": f'run,text,passed\n1042,"{"x" * 200_000}\n""y""",t\n'
    '\ufeffrun,text,passed\n"zoë, 2",,f',
    "JSON Lines": '{"run_id": 1042, "passed": true, "status": 0}\n\n{"run": "zoë, 2", "outcome": "Fail"}\n',
    "a JSON list": '[\n{"RUN_ID": 1042.0, "SUCCESS": 1},\n{"RUN_ID": "b", "SUCCESS": "false"}\n]',
}


@pytest.mark.parametrize("form", FILES)
def test_outcomes_load_as_spreadsheets_and_warehouses_save_them(load, form):
    assert load(FILES[form]) == []
    assert outcomes() == {"a": True, "b": False}


def test_a_bad_row_is_reported_with_its_line_and_the_others_are_stored(load):
    rows = [
        "run,passed",
        "1042,1",
        "gone,1",
        "b,maybe",
        ",1",
        "b,",
        "a,0",
        "zoë, 2,1",
        '"b,1',
        "1.2E+15,1",
        "c3,1",
    ]
    assert load("\n".join(rows)) == [
        "line 2: line 7 gives '1042' the opposite outcome",
        "line 3: the store has no run 'gone'",
        "line 4: the outcome 'maybe' is not pass or fail",
        "line 5: it names no run",
        "line 6: it has no outcome",
        "line 7: line 2 gives 'a' the opposite outcome",
        "line 8: it has more cells than the header",
        "line 9: a quote is not closed, or text follows it",
        "line 10: the store has no run '1.2E+15'; a spreadsheet has rounded this number, "
        "so format the column as text",
    ]
    assert outcomes() == {"c": True}


def test_a_warehouses_chatter_and_the_nulls_that_it_leaves_out_are_reported(load):
    assert load('Waiting on job 7\n{"run": "c", "passed": true}')[0].startswith("line 1: not JSON")
    assert load('{"run": "a", "status": "success"}\n{"run": "b", "passed": false}') == [
        "line 1: it has no outcome"
    ]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("", "empty"),
        (b"PK\x03\x04", "save the sheet as CSV"),
        ("run,grade\na,1", "no column 'outcome' among run, grade; give its header with --outcome-column"),
        ("chat_id,session_id,passed\na,b,1", "choose one with --run-column"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_with_its_cure(load, data, cause):
    with pytest.raises(MemagentError, match=cause):
        load(data)


@pytest.mark.usefixtures("load")
def test_the_command_takes_other_columns_and_says_what_it_left_out():
    flags = "--file", "-", "--run-column", "ref", "--outcome-column", "Good"
    done = said("outcome", *flags, input="id,ref,good\nb,a,y\nb,x,n\n")
    assert done.stdout == "stored 1 outcome: 1 passed, 0 failed; 1 row left out\n"
    assert "<stdin>, line 3: the store has no run 'x'" in done.stderr
    with pytest.raises(MemagentError, match="no outcome was stored"):
        said("outcome", *flags, input="ref,good\nx,y\n")
