"""What the page is given about a run: its bank at each step, and the reasons for what memory did."""

from dataclasses import replace

import pytest
from stories import checked, entry, review, run, step, support

from memagent._support.usage import Usage
from memagent.memory import reasons
from memagent.memory.bank import Bank, Operation
from memagent.memory.history import FAULT, History
from memagent.run import Step, Turn
from memagent.viewer import data


@pytest.mark.parametrize("order", [(0, 1, 2, 3, 4, 5), (0, 3, 1, 5, 2, 4)])
def test_the_changes_add_up_to_the_bank_at_every_step_in_whatever_order_reviews_were_stored(order):
    whole = support()
    inherited = (Operation("save", {}, saved=entry("old", "Old", "old", "user", 0)),)
    history = History(whole.run, [whole.reviews[place] for place in order], inherited)
    given = data.detailed(history)
    for number in range(7):
        live = dict(pair for change in given["bank"] if change["step"] <= number for pair in change["live"])
        shown = sorted(given["entries"][place]["content"] for places in live.values() for place in places)
        assert shown == sorted(held.content for held in Bank.fold(history.operations(number)))


def fault(before_step):
    return review(before_step, silence=FAULT, fault="memory answered 500")


def stop(before_step):
    return replace(checked().reviews[1], before_step=before_step, sent_before=before_step)


FIVE = [step("make")] * 5


@pytest.mark.parametrize(
    ("history", "number", "reason"),
    [
        (run("r", FIVE, [review(5)]), 1, "nothing had happened yet"),
        (run("r", FIVE, [review(5)]), 3, "none was due until step 5"),
        (run("r", FIVE, [review(6)]), 3, "none was due until the end"),
        (run("r", FIVE, [review(2)]), 3, "none was due"),
        (run("r", [step("cat a")] * 5, [review(5)]), 3, "none was due until step 5"),
        (checked(), 2, "this reply can be undone and tripped no cue, so it was not held"),
        (
            run("r", FIVE, [*map(fault, (2, 3, 4))]),
            5,
            "the last three reviews had faults, after which reviews pause",
        ),
        (run("r", FIVE, [fault(2)]), 3, "none was due, or the fault before step 2 held reviews up"),
        (
            replace(run("r", FIVE), parent="p", shared=2),
            2,
            "this step is shared with run p, which has its reviews",
        ),
        (
            replace(run("r", FIVE, [review(2, at=25, usage=Usage(seconds=15))]), times=[10, 20, 30, 40, 50]),
            3,
            "the review before step 2 was still under way",
        ),
    ],
)
def test_a_step_with_no_review_says_why(history, number, reason):
    assert reasons.unreviewed(history)[number] == reason


def test_just_the_steps_with_no_review_get_a_reason():
    assert list(reasons.unreviewed(run("r", FIVE, [review(2), review(4)]))) == [1, 3, 5]


@pytest.mark.parametrize(
    ("news", "cause"),
    [
        (step("make", "Error: no rule"), "the failure in step 2"),
        (Step(Turn("agent", "Which?"), (Turn("user", "The red one."),)), "the user's turn in step 2"),
    ],
)
def test_a_review_on_news_names_the_news(news, cause):
    assert reasons.cause(review(3, cause="news"), run("r", [step("ls"), news, step("ls")]).run) == cause
