"""What the page is given about a run: its bank at each step, and the reasons for what memory did."""

from dataclasses import replace

import pytest
from stories import entry, review, run, step, support

from memagent.memory import reasons
from memagent.memory.bank import Bank, Operation
from memagent.memory.history import History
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


FIVE = [step("make")] * 5


def test_a_step_with_no_review_gives_the_recorded_reason_and_guesses_none():
    history = replace(run("r", FIVE), parent="p", shared=1, unreviewed=["", reasons.BUSY, ""])
    assert [*reasons.unreviewed(history).values()][:3] == [
        "this step is shared with run p, which has its reviews",
        "an earlier review was still under way",
        "the release that stored this run did not record why",
    ]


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
