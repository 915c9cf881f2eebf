"""`rules` keeps a standing rule across runs until the user plainly takes it back, and says each one."""

import pytest
from replaying import reminders, replayed, shell, talk

from memagent.models.rules.statements import withdrawal
from memagent.run import Step, Turn

NOTED = Step(Turn("agent", "Noted."))
SCOPE = {"store": "s.db", "scope": "repo"}


def recalled_after(*tasks):
    """What a new run is told, after one run for each of these tasks."""
    for task in tasks:
        replayed(task, NOTED, **SCOPE)
    return " ".join(reminders("Hello.", NOTED, **SCOPE).values())


@pytest.mark.parametrize(
    ("rule", "later", "stays"),
    [
        ("From now on, never edit tests/.", "You can run the tests with pytest.", True),
        ("Remember that I am allergic to peanuts.", "Actually, my son is allergic to cats too.", True),
        ("Always build with Make.", "We dropped Make, so stop using it. Build with Just.", False),
    ],
)
def test_a_later_run_ends_a_rule_only_by_taking_it_back(rule, later, stays):
    assert (rule in recalled_after(rule, later)) is stays


@pytest.mark.parametrize(
    ("rule", "later"),
    [
        ("From now on, never edit tests/.", "Actually, you can edit the tests."),
        ("From now on, never edit tests/.", "Forget the rule about tests."),
        ("Remember that I am allergic to peanuts.", "I am no longer allergic to peanuts."),
        ("Remember that my address is 9 Heron Walk.", "Actually, my address is 4 Elm Street."),
        ("We use pnpm here, never npm.", "We switched from pnpm to npm."),
        ("Always use pnpm.", "We don't use pnpm anymore."),
        ("I prefer aisle seats.", "Actually, I prefer window seats."),
    ],
)
def test_words_that_take_a_rule_back(rule, later):
    assert withdrawal(rule, later) == later


@pytest.mark.parametrize(
    ("rule", "later"),
    [
        ("From now on, never edit tests/.", "Actually, you can run the tests now."),
        ("From now on, never edit tests/.", "Actually, you can edit tests/test_a.py."),
        ("From now on, never edit tests/.", "Actually, you can edit the tests this time."),
        ("From now on, never edit tests/.", "Never mind the tests, look at the parser."),
        ("Always run the tests before you commit.", "Forget about the tests."),
        ("Always run the tests before you commit.", "Fix the docs instead of the tests."),
        ("Always run the tests before you commit.", "The tests no longer run."),
        ("Always build with Make.", "We dropped the build cache."),
        ("Always write with type hints.", "Actually, write with docstrings too."),
        ("We use pnpm here, never npm.", "We dropped npm."),
        ("I prefer aisle seats.", "Actually, I prefer vegetarian meals."),
        ("Remember that I am allergic to peanuts.", "My son is no longer allergic to peanuts."),
    ],
)
def test_words_that_leave_a_rule_standing(rule, later):
    assert withdrawal(rule, later) == ""


@pytest.mark.parametrize(
    ("rule", "command", "is_stopped"),
    [
        ("We use pnpm here, never npm.", "npm install", True),
        ("Always use non-interactive flags (-y, -f)", "apt-get install -y cpio", False),
    ],
)
def test_an_earlier_runs_rule_stops_only_a_draft_that_breaks_it(rule, command, is_stopped):
    replayed(rule, NOTED, **SCOPE)
    history = replayed("Set it up.", shell("ls"), shell(command), **SCOPE)
    assert any(review.stopped for review in history.reviews) is is_stopped


def test_rules_that_do_not_fit_into_one_reminder_follow_at_the_next_calls():
    rules = [f"Always keep the files of module part{n} short, tidy and sorted by name." for n in range(16)]
    replayed(" ".join(rules), NOTED, **SCOPE)
    steps = shell("ls"), shell("sed -i s/a/b/ part3/files.py"), shell("ls part3"), NOTED
    history = replayed("Fix the module.", *steps, **SCOPE)
    said = " ".join(reminder.text for _, reminder in history.reminders)
    assert [said.count(rule) for rule in rules] == [1] * 16
    assert not any(review.stopped for review in history.reviews)


def test_a_long_run_keeps_only_its_newest_failures():
    steps = [shell(f"make part{n}", f"Error: no part {n}") for n in range(50)]
    history = replayed("Build.", *steps, talk("Stuck.", "Go on."), NOTED, preset="standard", every=10)
    assert [entry.step for entry in history.bank] == [*range(11, 51)]
