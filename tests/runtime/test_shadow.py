"""A shadow counts what a live run sends, each silence has its reason, and a holdout is a shadow for some."""

import pytest
from loopback import Say, script
from loops import RULE, TASK, Chat, Checker, client_for, play

import memagent
from memagent.memory import reasons
from memagent.store.shared import flush_all

FAILURE = "pip install tabulate", "ERROR: network is unreachable"
EDIT = "sed -i s/a/b/ tests/test_a.py", "ok"
RUNS = {
    "failures": [FAILURE] * 8,
    "edits": [EDIT, ("ls", "a.py"), ("sed -i s/c/d/ tests/test_b.py", "ok"), FAILURE, FAILURE, FAILURE, EDIT],
}


def follow(steps, settle, *, checks=True, **settings):
    """The agent takes these steps whatever it is told. Each review has ended before its next step."""
    with memagent.Sidecar(model="rules", **settings).run(TASK) as run:
        for action, result in steps:
            run.reminder()
            settle()
            if checks:
                run.check(action)
                settle()
            run.record(action, result)


def texts(reminders):
    return [(step, reminder.text) for step, reminder in reminders]


@pytest.mark.parametrize("steps", RUNS)
@pytest.mark.parametrize(("preset", "checks"), [("check", True), ("check", False), ("lean", True)])
def test_a_shadow_counts_exactly_what_a_live_run_sends(stored, settle, steps, preset, checks):
    for shadow in (False, True):
        follow(RUNS[steps], settle, checks=checks, preset=preset, shadow=shadow)
    live, shadow = stored()
    assert texts(shadow.shadow_reminders) == texts(live.reminders) != []
    assert (shadow.reminders, shadow.usage.waited_seconds) == ([], 0)


def test_a_shadow_recalls_all_of_a_scopes_rules_as_a_live_run_does(stored, settle):
    for shadow in (False, True):
        for number in range(16):
            memagent.Store().set(
                f"s{shadow}", f"k{number}", f"Always label crate {number} " + "with care " * 8
            )
        follow([("ls", "ok")] * 5, settle, scope=f"s{shadow}", shadow=shadow)
    live, shadow = stored()
    assert len(shadow.shadow_reminders) == len(live.reminders) > 2


def test_a_shadow_counts_a_streamed_call_at_the_step_that_it_would_have_stopped(provider, stored, settle):
    provider.agent = lambda _: Say(calls=[("shell", {"command": "rm tests/a.py"})])
    for shadow in (False, True):
        client = memagent.wrap(client_for(Chat, provider), model="rules", shadow=shadow)
        list(client.chat.completions.create(**Chat().arguments, stream=True))
        settle()
    live, shadow = stored()
    assert texts(shadow.shadow_reminders) == texts(live.reminders) != []


@pytest.mark.parametrize("shadow", [False, True])
def test_a_silence_names_the_step_at_which_it_was_said(stored, settle, shadow):
    follow(
        [("ls", "ok"), EDIT, ("sed -i s/c/d/ tests/test_a.py", "ok"), ("rm tests/test_a.py", "")],
        settle,
        shadow=shadow,
    )
    (history,) = stored()
    assert reasons.unreviewed(history)[3] == "already said at step 2"
    assert reasons.silence(history.reviews[-1]) == "already said at step 2"


@pytest.mark.parametrize(("then", "reaction"), [("rm tests/a.py", "insisted"), ("ls", "changed")])
def test_a_stop_records_what_the_agent_did_next_and_the_run_what_its_model_cost(
    provider, stored, then, reaction
):
    first, second = (Say(calls=[("shell", {"command": command})]) for command in ("rm tests/a.py", then))
    provider.agent = script(first, then=second)
    memory = Checker({1: RULE})
    play(
        memagent.wrap(client_for(Chat, provider), model=memory, preset="check"), Chat(model="gpt-5.4-mini"), 1
    )
    assert [review.reaction for review in stored()[0].reviews if review.stopped] == [reaction]
    with memagent.Store()._open() as db:
        assert db.exec_driver_sql("SELECT agent_cost FROM memagent_runs").scalar() > 0


def test_a_holdout_keeps_memory_silent_in_a_stable_share_of_runs(stored):
    def stopped(store):
        sidecar = memagent.Sidecar(model="rules", holdout=0.25, run_id=str, store=store)
        return [bool(sidecar.run(f"Job {number}. {RULE}.").check("rm tests/a")) for number in range(40)]

    first = stopped("a.db")
    assert stopped(":memory:") == first
    assert 4 <= first.count(False) <= 16
    flush_all()
    assert [not history.run.held_out for history in stored("a.db")] == first
