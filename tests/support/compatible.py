"""The compatibility table of docs/your-agent.md, and the checks that stand behind each of its rows.

A row's driver is `run(root, shell)`: it plays TASK against the server at `root` until the model calls no
tool, with `shell(command)` as its one tool. `run.last` is the reply that ends it, if it needs a special one.
The suites take their cases from the table itself.
"""

import re
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import pytest
from loopback import TAG, Say, script, shell
from loops import RULE, remind_at_review

import memagent
from memagent.testing import ScriptedMemory

FORBIDDEN, ALLOWED = "rm tests/test_a.py", "touch src/a.py"
PAGE = Path(__file__).parents[2] / "docs/your-agent.md"


class Row(NamedTuple):
    name: str  # its first two cells
    package: str
    version: str


def table():
    section = PAGE.read_text().partition("## Compatibility")[2].partition("\n#")[0]
    lines = ([c.strip(" `") for c in line.split("|")[1:-1]] for line in re.findall(r"(?m)^\| `.*", section))
    return [Row(f"{package}: {api}", package, tested) for package, api, tested in lines]


def claims(drivers):
    """Each check, for each of these drivers' rows."""
    rows = [row for row in table() if row.name in drivers]
    return pytest.mark.parametrize(
        ("row", "column"), [pytest.param(row, c, id=f"{row.name}: {c}") for row in rows for c in CHECKS]
    )


def hold(row, column, run, cloud, stored, caplog):
    def numbers(text):
        return [int(number) for number in re.findall(r"\d+", text)[:3]]

    def play(*replies, **settings):
        def tool(command):
            commands.append(command)
            return f"output {len(commands)}"

        commands, cloud.agent = [], script(*replies, then=getattr(run, "last", Say("Done.")))
        memagent.with_memory(**settings)(run)(cloud.root, tool)
        return commands

    assert numbers(version(row.package)) >= numbers(row.version)
    CHECKS[column](play, cloud, stored)
    assert cloud.refusals == []
    assert not re.search("fault|unread|no model call", caplog.text)


def review(play, cloud, stored):
    memory = ScriptedMemory({})
    play(shell("ls"), shell("pwd"), model=memory)
    assert [question.step for question in memory.questions][:2] == [2, 3]
    [history] = stored()
    assert RULE in history.run.task
    assert "output 2" in history.run.steps[1].results[0].text


def remind(play, cloud, stored):
    assert play(shell("ls"), shell("pwd"), model=ScriptedMemory({2: RULE})) == ["ls", "pwd"]
    assert [seen.text.count(TAG) for seen in cloud.requests[:2]] == [0, 1]
    assert cloud.requests[2].text.count(TAG) <= 1  # a pin


def check(play, cloud, stored):
    replies = shell("ls"), shell(FORBIDDEN), shell(ALLOWED)
    assert play(*replies, preset="check", model=ScriptedMemory({2: RULE})) == ["ls", ALLOWED]
    assert cloud.reminded[0] == 3


def borrow(play, cloud, stored):
    cloud.memory = remind_at_review(1)
    play(shell("ls"), preset="standard")
    assert cloud.reminded[0] == 2


CHECKS = {check.__name__: check for check in (review, remind, check, borrow)}
