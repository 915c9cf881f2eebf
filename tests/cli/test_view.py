"""view --out, and what show says of a run."""

import json
import os
from pathlib import Path
from queue import Queue

import pytest
from stories import entry, review, run, save, save_all, step
from typer.testing import CliRunner

from memagent import MemagentError, Store
from memagent.cli import app
from memagent.memory.history import SHADOW
from memagent.memory.reminder import Reminder
from memagent.viewer.server import Server


@pytest.fixture(autouse=True)
def _stored(_own_folder_and_no_keys):
    save_all("store.db")


def said(*arguments):
    return CliRunner().invoke(app, [*arguments, "--store", "store.db"], catch_exceptions=False)


def shown(run):
    return [" ".join(line.split()) for line in said("show", run).stdout.splitlines()]


def test_out_writes_only_the_named_runs_to_a_private_file():
    said("view", "earl", "--out", "one.html")
    html = Path("one.html").read_text(encoding="utf-8")
    assert "an aisle seat" in html
    assert "Gold member" not in html
    assert Path("one.html").stat().st_mode & 0o077 == 0


def test_a_file_that_is_replaced_becomes_private():
    Path("one.html").write_text("old")
    Path("one.html").chmod(0o644)
    said("view", "last", "--out", "one.html")
    assert Path("one.html").stat().st_mode & 0o077 == 0


def test_a_file_that_cannot_be_written_is_named():
    with pytest.raises(MemagentError, match=r"cannot write absent/all\.html"):
        said("view", "--out", "absent/all.html")


@pytest.mark.parametrize("out", ["store.db", "store.db-wal", "symbolic.html", "hard.html", "other.db"])
def test_out_never_overwrites_a_store(out):
    Path("symbolic.html").symlink_to("store.db")
    os.link("store.db", "hard.html")
    save("other.db", run("other"))
    with pytest.raises(MemagentError, match="belongs to a store"):
        said("view", "last", "--out", out)
    assert Store("store.db").scopes() == ["mia", "repo"]


def test_the_warning_names_the_other_runs_whose_quotes_are_in_the_file():
    assert "1 run, and quotes from 1 other run: earlier," in said("view", "support", "--out", "a.html").stderr
    assert "2 runs, so read it" in said("view", "support", "earlier", "--out", "a.html").stderr


def test_the_warning_names_the_operators_entries_too():
    rule = entry("region", "EU", "EU", "operator", 0, run="operator")
    save("store.db", run("ruled", [], [review(1, reminder=Reminder("EU.", (rule,)), sent_before=1)]))
    assert "these entries of a scope: region" in said("view", "ruled", "--out", "a.html").stderr


def test_a_file_that_leaves_runs_out_says_so():
    assert "more runs; raise --limit" in said("view", "--limit", "3", "--out", "a.html").stderr
    assert "more runs" not in said("view", "--limit", "4", "--out", "a.html").stderr


def test_the_printed_address_opens_the_named_run(monkeypatch):
    monkeypatch.setattr(Server, "serve_forever", lambda _server: None)
    assert "/#run=support&token=" in said("view", "last").stderr


def test_the_browser_is_given_a_private_file_and_not_the_token(monkeypatch):
    opened, seen = Queue(), {}

    def serve(server):
        file = Path(opened.get(timeout=30).removeprefix("file://"))
        seen.update(file=file, text=file.read_text(), mode=file.parent.stat().st_mode, token=server.token)

    monkeypatch.setattr("webbrowser.open", opened.put)
    monkeypatch.setattr(Server, "serve_forever", serve)
    said("view", "--open")
    assert seen["token"] in seen["text"]
    assert seen["token"] not in str(seen["file"])
    assert seen["mode"] & 0o077 == 0
    assert not seen["file"].exists()


def test_show_says_what_set_a_reminder_off_and_what_it_stopped():
    lines = shown("checked")
    start = lines.index("REMINDER No forced push.")
    assert lines[start + 1 : start + 4] == [
        "why set off by the agent's draft; cites [push@main]",
        "draft (stopped) bash(git push -f)",
        "step 3 bash(git pull --rebase)",
    ]


def test_show_says_why_a_step_was_silent_or_had_no_review():
    lines = shown("checked")
    assert "no review this reply can be undone and tripped no cue, so it was not held" in lines
    assert lines[2].startswith("silent code found no broken ban, skipped check")


def test_show_lists_the_scopes_entries_that_a_reminder_cites():
    lines = shown("support")
    assert lines[lines.index("recalled from the scope mia") + 1].startswith("knowledge [seat] Aisle")
    assert "the bank is empty" not in lines


def test_show_counts_would_be_reminders():
    reminder = Reminder("Do it.", (entry("it", "It", "Do it", "user", 0),))
    save(
        "store.db",
        run("trial", [step("ls")] * 3, [review(n, reminder=reminder, silence=SHADOW) for n in (2, 3)]),
    )
    assert any(
        line.startswith("3 steps, 2 reviews, 2 would-be reminders, 0 faults") for line in shown("trial")
    )
    printed = json.loads(said("show", "trial", "--json").stdout)
    assert printed["reminders"] == []
    assert [each["before_step"] for each in printed["shadow_reminders"]] == [2, 3]
