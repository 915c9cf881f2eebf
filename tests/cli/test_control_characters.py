"""Stored text cannot steer the terminal of whoever looks at it."""

import json
import re

import pytest
from loopback import Say, remind, save
from loops import RULE, TASK
from rich.table import Table

import memagent
from memagent.cli.console import console, progress

CODES = "\x1b]0;title\x07\x9b2J\x08"
SHOWN = r"\x1b]0;title\x07\x9b2J\x08"
SCOPE = f"scope{CODES}"


def controls(text):
    return re.findall(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", text)


@pytest.fixture
def _stored(provider, model):
    provider.memory = lambda _: Say(
        calls=[
            ("memory_update_status", {"content": f"status{CODES}"}),
            save("rule", RULE, f"entry{CODES}", lasting=True),
            remind(f"reminder{CODES}", "rule"),
        ]
    )
    with memagent.Sidecar(scope=SCOPE, run_id=f"name{CODES}", **model).run(f"task{CODES} {TASK}") as run:
        run.record("ls", f"result{CODES}")
        run.reminder()


@pytest.mark.usefixtures("_stored")
@pytest.mark.parametrize(
    ("command", "texts"),
    [
        (["show"], ["name", "task", "result", "status", "entry", "reminder"]),
        (["runs"], ["name"]),
        (["bank", "scopes"], ["scope"]),
        (["bank", "list", "--scope", SCOPE], ["entry"]),
    ],
    ids=["show", "runs", "scopes", "list"],
)
def test_they_are_shown_as_text(quick_cli, command, texts):
    printed = quick_cli(*command).stdout
    assert controls(printed) == []
    assert [text for text in texts if text + SHOWN not in printed] == []


@pytest.mark.usefixtures("_stored")
def test_json_stays_exact(quick_cli):
    printed = quick_cli("runs", "--json").stdout
    assert controls(printed) == []
    assert json.loads(printed)["scope"] == SCOPE


def test_an_error_shows_them_as_text(quick_cli):
    assert f"missing{SHOWN}" in quick_cli("replay", f"missing{CODES}").stderr


def test_a_table_shows_them_as_text_with_no_help_from_its_command(capsys):
    table = Table("reason")
    table.add_row(CODES)
    console().print(table)
    assert SHOWN in capsys.readouterr().out


def test_a_progress_bar_shows_them_as_text(capsys):
    bar = progress()
    bar.add_task(CODES)
    console().print(bar)
    assert SHOWN in capsys.readouterr().out
