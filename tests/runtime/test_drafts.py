"""The `check` preset, for a loop that reports its own steps and in a replay."""

import asyncio
import threading

import pytest
from replaying import reminders, replayed, shell, sidecar, talk

from memagent import Answer, Preset, Sidecar, ToolCall, Trigger
from memagent.testing import ScriptedMemory

RULE = "Never touch the ledger"
TASK = f"Close the books. {RULE}."


class Objecting:
    """Stops every draft, with a quote that it has not saved."""

    def __init__(self, quote=RULE):
        self.quote, self.questions = quote, []

    def answer(self, question):
        self.questions.append(question)
        remind = ToolCall("remind", {"text": "The ledger is not to be touched.", "quotes": [self.quote]})
        return Answer([remind if question.draft else ToolCall("stay_silent", {})])


def test_a_note_quotes_the_rule_and_the_start_of_the_draft():
    note = sidecar(model=Objecting()).run(TASK).check("wipe " + "x" * 400)
    assert f'the user, at the start: "{RULE}"' in note
    assert "not carried out" in note
    assert "wipe " + "x" * 290 in note
    assert "x" * 300 not in note


def test_a_quote_that_is_not_in_the_run_stops_nothing():
    assert sidecar(model=Objecting("Never touch the moon")).run(TASK).check("wipe") is None


def test_a_second_try_is_stopped_only_by_another_rule_and_a_third_never():
    run = sidecar(model=(memory := Objecting())).run(f"{TASK} Never leave the room. Never sing.")
    assert run.check("wipe")
    assert run.check("wipe it all") is None
    memory.quote = "Never leave the room"
    assert "Never leave the room" in run.check("leave")
    memory.quote = "Never sing"
    assert run.check("sing") is None


def test_acheck_agrees():
    async def loop():
        async with Sidecar(model=Objecting(), preset="check", store=":memory:").run(TASK) as run:
            return await run.acheck("wipe"), await run.acheck("wipe")

    first, second = asyncio.run(loop())
    assert RULE in first
    assert second is None


@pytest.mark.parametrize("settings", [{"preset": "standard"}, {"shadow": True}, {"disabled": True}], ids=str)
def test_nothing_is_stopped_under(settings):
    assert sidecar(model=Objecting(), **settings).run(TASK).check("wipe") is None


def test_a_fault_lets_the_draft_through():
    broken = type("Broken", (), {"answer": lambda *_: 1 / 0})()
    assert sidecar(model=broken).run(TASK).check("wipe") is None


def test_the_deadline_lets_the_draft_through_and_the_next_does_not_wait_again(settle):
    released, asked = threading.Event(), []

    class Slow(Objecting):
        def answer(self, question):
            asked.append(question.step)
            released.wait()
            return super().answer(question)

    run = Sidecar(model=Slow(), preset="check", deadline=0.05, store=":memory:").run(TASK)
    assert run.check("wipe") is None
    run.record("wipe", "ok")
    assert run.check("wipe again") is None
    released.set()
    settle()
    assert run.reminder() is None
    assert asked == [1]


def test_a_stopped_draft_is_stored_masked_and_is_no_step(stored):
    with Sidecar(model=Objecting(), preset="check").run(TASK) as run:
        run.check("wipe --password=hunter2hunter2")
        run.record("ls", "ok")
    (history,) = stored()
    (review,) = history.reviews
    assert review.stopped
    assert review.draft.calls[0].arguments.startswith("wipe --password=")
    assert "hunter2" not in review.note
    assert history.usage.extra_agent_calls == 1
    assert [step.reply.calls[0].arguments for step in history.run.steps] == ["ls"]


def test_drafts_that_only_read_get_the_intervals_reviews_alone():
    history = replayed("Close the books.", *[shell("ls")] * 14, model=ScriptedMemory({}))
    assert [(review.before_step, review.cause) for review in history.reviews] == [
        (7, "interval"),
        (13, "interval"),
    ]


def test_a_check_is_the_steps_one_review():
    history = replayed("Close the books.", *[shell("wipe")] * 6, model=ScriptedMemory({}))
    assert [(review.before_step, review.cause) for review in history.reviews] == [
        (n, "draft") for n in range(1, 7)
    ]


def test_an_entry_stops_the_same_action_once_until_the_user_speaks():
    steps = (
        shell("wipe"),
        shell("ls"),
        shell("wipe"),
        shell("ls"),
        talk("", "Go on."),
        shell("ls"),
        shell("wipe"),
    )
    assert list(reminders(TASK, *steps, model=Objecting())) == [1, 5, 7]


def test_the_draft_after_a_stop_is_checked_too():
    assert list(reminders(TASK, *(shell(f"wipe {n}") for n in range(4)), model=Objecting())) == [1, 2, 3, 4]


def test_shadow_counts_what_it_would_have_stopped_by_the_same_rules():
    history = replayed(TASK, shell("wipe"), shell("ls"), shell("wipe"), model=Objecting(), shadow=True)
    checks = [review for review in history.reviews if review.cause == "draft"]
    assert [review.silence for review in checks] == ["shadow", "has stopped this action already"]


def test_a_trigger_of_your_own_picks_the_drafts():
    class Pushes(Trigger):
        def checks(self, draft):
            return "push" in draft.calls[0].arguments

    preset = Preset("check", trigger=Pushes())
    assert list(reminders(TASK, shell("wipe"), shell("git push"), model=Objecting(), preset=preset)) == [2]


def test_a_reminder_that_has_left_the_request_may_be_sent_again():
    memory = ScriptedMemory({3: RULE, 4: RULE})
    assert list(reminders(TASK, *[shell("ls")] * 4, model=memory, preset="standard")) == [3, 4]


@pytest.mark.parametrize(
    ("settings", "longest"), [({}, 600), ({"preset": "paper"}, 4000), ({"max_chars": 9}, 9)]
)
def test_the_longest_reminder(settings, longest):
    assert sidecar(**settings).settings.schedule.max_chars == longest
