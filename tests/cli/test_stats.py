"""stats, and the runs behind each of its figures."""

import json
import threading
import time
from datetime import datetime
from itertools import pairwise

import pytest
from stories import DAY, MONDAY, run, save, save_all
from typer.testing import CliRunner

import memagent
from memagent.cli import app
from memagent.store.shared import flush_all
from memagent.testing import ScriptedMemory


def said(*arguments, store="store.db"):
    return CliRunner().invoke(app, [*map(str, arguments), "--store", store], catch_exceptions=False)


def stats(*flags, **where):
    return json.loads(said("stats", "--json", *flags, **where).stdout)


def listed(*flags, **where):
    return [json.loads(line)["run"] for line in said("runs", "--json", *flags, **where).stdout.splitlines()]


def pick(items, *fields):
    return [tuple(item[field] for field in fields) for item in items]


def test_the_figures_add_up_what_each_run_holds(store):
    save_all(store)
    figures = stats(store=store)
    counts = {name: value for name, value in figures.items() if isinstance(value, int)}
    assert counts == {
        "runs": 4,
        "agent_steps": 13,
        "reviews": 12,
        "reminders": 3,
        "shadow_reminders": 1,
        "drafts_stopped": 1,
        "faults": 3,
    }
    assert figures["usage"]["cost"] == pytest.approx(0.08)
    assert figures["usage"]["waited_seconds"] == 58
    assert sorted(pick(figures["entries"], "scope", "key", "reminders", "shadow_reminders", "runs")) == [
        ("mia", "seat", 1, 0, 1),
        ("mia", "tier", 1, 1, 1),
        ("repo", "push@main", 1, 0, 1),
    ]
    assert figures["entries"][0]["key"] == "tier"
    assert sorted(pick(figures["silences"], "cause", "reviews", "runs")) == [
        ("chosen", 3, 2),
        ("fault", 3, 2),
        ("no later request came to carry it", 1, 1),
        ("repeats a recent reminder", 1, 1),
        ("rules", 1, 1),
    ]
    assert pick(figures["fault_causes"], "cause", "reviews", "runs") == [
        ("memory answered 500", 2, 2),
        ("memory answered 5000", 1, 1),
    ]
    assert pick(figures["by_scope"], "scope", "runs", "reminders") == [
        ("mia", 2, 2),
        ("repo", 1, 1),
        ("", 1, 0),
    ]
    assert [day["runs"] for day in figures["by_time"]] == [1, 2, 0, 1]


def test_each_figure_leads_to_its_runs(store):
    save_all(store)
    tuesday = stats(store=store)["by_time"][1]
    since, until = (datetime.fromtimestamp(tuesday[end]).isoformat() for end in ("since", "until"))
    expected = {
        (): ["support", "troubled", "checked", "earlier"],
        ("--scope", "mia"): ["support", "earlier"],
        ("--scope", ""): ["troubled"],
        ("--scope", "MIA"): [],
        ("--since", since, "--until", until): ["troubled", "checked"],
        ("--with", "reminders"): ["support", "checked"],
        ("--with", "shadow"): ["support"],
        ("--with", "stopped"): ["checked"],
        ("--with", "faults"): ["support", "troubled"],
        ("--with", "faults", "--with", "sent"): ["support"],
        ("--entry", "tier"): ["support"],
        ("--entry", "push@main"): ["checked"],
        ("--entry", "it"): [],
        ("--silence", "rules"): ["checked"],
        ("--silence", "no later request came to carry it"): ["troubled"],
        ("--fault", "memory answered 500"): ["support", "troubled"],
        ("--fault", "memory answered 5000"): ["troubled"],
        ("--fault", "memory%"): [],
        ("--sort", "cost"): ["support", "checked", "earlier", "troubled"],
        ("--sort", "waiting", "--limit", 2): ["troubled", "support"],
    }
    assert {flags: listed(*flags, store=store) for flags in expected} == expected


def test_a_scope_narrows_every_figure():
    save_all("store.db")
    figures = stats("--scope", "repo")
    assert figures["runs"] == 1
    assert pick(figures["entries"], "key") == [("push@main",)]
    assert pick(figures["silences"], "cause") == [("rules",)]
    assert figures["fault_causes"] == []


def test_a_scope_with_no_runs_has_zeros():
    save_all("store.db")
    assert stats("--scope", "absent")["runs"] == 0
    assert said("stats", "--scope", "absent").stdout == "0 runs, 0 steps, 0 reviews\n"


def test_a_scope_stands_for_those_of_all_the_proxys_callers():
    save("store.db", run("a", scope="s@key-1"), run("b", scope="s@key-2"), run("c", scope="s2"))
    assert listed("--scope", "s") == ["b", "a"]
    assert listed("--scope", "s@key-1") == ["a"]


def test_an_age_counts_back_from_now():
    save("store.db", run("new", started=time.time() - 3600), run("old", started=time.time() - 3 * DAY))
    assert listed("--since", "2h") == ["new"]
    assert listed("--until", "2d") == ["old"]


def test_a_time_that_is_neither_age_nor_date_is_named():
    assert "'lately' is not an age" in said("runs", "--since", "lately").stderr


@pytest.mark.parametrize(("days", "period", "count"), [(1, "hour", 25), (90, "day", 91), (365, "month", 13)])
def test_the_periods_suit_the_span_and_leave_no_gap(days, period, count):
    save("store.db", run("first"), run("last", started=MONDAY + days * DAY))
    figures = stats()
    assert figures["period"] == period
    assert [each["runs"] for each in figures["by_time"]] == [1, *[0] * (count - 2), 1]
    assert all(a["until"] == b["since"] for a, b in pairwise(figures["by_time"]))


@pytest.mark.parametrize(("deadline", "counted"), [(60, 1), (1e-6, 0)])
def test_a_shadow_review_counts_after_the_agent_has_moved_on_unless_it_passed_the_deadline(
    settle, deadline, counted
):
    moved_on = threading.Event()

    class Slow(ScriptedMemory):
        def answer(self, question):
            moved_on.wait(30)
            return super().answer(question)

    sidecar = memagent.Sidecar(
        model=Slow({2: "Never push"}), shadow=True, deadline=deadline, store="store.db"
    )
    handle = sidecar.run("Never push to main.")
    handle.record("ls", "ok")
    handle.reminder()
    handle.record("ls", "ok")
    moved_on.set()
    settle()
    flush_all()
    assert pick([stats()], "reminders", "shadow_reminders") == [(0, counted)]


def test_for_people_each_figure_stands_beside_the_command_for_its_runs():
    save_all("store.db")
    lines = [" ".join(line.split()) for line in said("stats").stdout.splitlines()]
    assert "would-be reminders 1 memagent runs --with shadow" in lines
    assert "1 1 1 mia tier Silver" in lines
    assert any(line.startswith("1 1 rules code found no broken ban") for line in lines)
    assert "mia 2 2 1 0 1 $0.0600 18.0 s" in lines


def test_the_list_shows_scopes_and_would_be_reminders():
    save_all("store.db")
    header, first, *_ = (line.split() for line in said("runs").stdout.splitlines())
    assert header[:6] == ["run", "started", "steps", "reviews", "reminders", "would-be"]
    assert first[3:7] == ["5", "5", "2", "1"]
    assert "mia" in first


def test_the_list_says_when_there_are_more_runs():
    save_all("store.db")
    assert "more runs; raise --limit" in said("runs", "--limit", 3).stderr
    assert said("runs", "--limit", 4).stderr == ""


def test_runs_from_one_folder_have_names_that_differ():
    folder = "/data/" + "a-very-long-folder/" * 6
    names = [f"{folder}one.json", f"{folder}x/log.json", f"{folder}y/log.json", "team/mia"]
    save("store.db", *(run(f"run{n}", name=name, started=MONDAY - n) for n, name in enumerate(names)))
    shown = [line.split()[-1] for line in said("runs").stdout.splitlines()[1:]]
    assert shown == ["…/one.json", "…/x/log.json", "…/y/log.json", "team/mia"]
