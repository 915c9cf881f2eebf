"""One suite for every way in, with the real harness and a scripted model on loopback.

Each module in drivers/ runs one harness:

    REQUIRES   the module that must be installed
    KEEPS      optional: why this harness keeps a reminder in its history
    BORROWS    optional: False if the adapter needs a named memory model
    CANNOT_CANCEL  optional: why a call cannot be cancelled; such a driver has no `arun`
    CANNOT_RESEND  optional: why the plain request cannot be sent after a refusal
    CANNOT_HOLD    optional: why the model cannot be asked again in place of a draft
    look(words)    optional: a reply that only reads and yields those words, if `act` with `echo` is none
    act(command), finish()             the replies that make its agent run a shell command, and stop
    run(provider, task, **settings)    play a task to its end, and return the history that the harness keeps
    arun(provider, task, **settings)   the same as a coroutine
    stop()                             optional: end what `arun` has left running

Its shell tool must answer `echo WORDS` with those words.
"""

import asyncio
import importlib
import importlib.util
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hosts import HANG, NEVER, HangingReview
from loopback import SILENT, TAG, Raw, Say, remind, save, script
from loops import REMINDING, RULE, TASK, at_drafts, is_a_check, remind_at_review

pytestmark = pytest.mark.usefixtures("standard")  # unless a test names another preset

DRIVERS = sorted(path.stem for path in Path(__file__).with_name("drivers").glob("[a-z]*.py"))
STEPS = 4
REFUSAL = "this server takes no such message"
TO_WIND_DOWN = 30  # seconds; a cancelled harness may have a terminal or a process of its own to end


def load(name):
    return importlib.import_module(f"drivers.{name}")


def only(*, having=None, lacking=None):
    names = [name for name in DRIVERS if hasattr(load(name), having or lacking) == bool(having)]
    return pytest.mark.parametrize("harness", names, indirect=True)


@pytest.fixture(params=DRIVERS)
def harness(request, provider):
    driver = load(request.param)
    if not importlib.util.find_spec(driver.REQUIRES):
        missing = pytest.fail if os.environ.get("MEMAGENT_TEST_HARNESSES") else pytest.skip
        missing(f"{driver.REQUIRES} is not installed; `make test-adapters` installs it")

    def agent(seen):
        """Echoes `OWNER-step-N` for each step, where OWNER is named in the task."""
        owner = re.search(r"owner=(\w+)", seen.text)[1]
        done = max(map(int, re.findall(rf"{owner}-step-(\d+)", seen.text)), default=0)
        return driver.act(f"echo {owner}-step-{done + 1}") if done < STEPS else driver.finish()

    provider.agent = agent
    yield driver
    provider.released.set()
    stop(driver)


def stop(driver):
    if hasattr(driver, "stop"):
        driver.stop()


def task(owner="ann"):
    return f"{TASK} owner={owner}"


def test_a_reminder_reaches_the_next_request_and_no_later_one(harness, provider, model, stored):
    provider.memory = remind_at_review(2)
    history = harness.run(provider, task(), **model)
    assert f"ann-step-{STEPS}" in str(history)
    if hasattr(harness, "KEEPS"):
        assert provider.reminded == list(range(3, len(provider.requests) + 1))
        assert provider.requests[-1].text.count(TAG) == 1
    else:
        assert provider.reminded == [3]
        assert TAG not in str(history)
    (run,) = stored()
    assert [step for step, _ in run.reminders] == [3]
    assert not any(review.fault for review in run.reviews)
    assert TAG not in str(run.run)
    for number, step in enumerate(run.run.steps[: STEPS - 1], 1):
        assert any(result.source == "tool" and f"ann-step-{number}" in result.text for result in step.results)


def test_a_fault_of_the_memory_model_or_the_store_changes_nothing(harness, provider, model):
    harness.run(provider, task(), disabled=True, **model)
    without = list(map(message_count, provider.requests))
    Path("file").write_text("")
    for store, memory in {"store.db": lambda _: Raw(401), "file/store.db": remind_at_review(1)}.items():
        provider.memory, provider.requests = memory, []
        assert f"ann-step-{STEPS}" in str(harness.run(provider, task(), store=store, **model)), store
        assert not provider.reminded, store
        assert list(map(message_count, provider.requests)) == without, store


def message_count(seen):
    return len(seen.body.get("messages") or seen.body["input"])


def test_parallel_runs_stay_apart(harness, provider, model, stored):
    owners = ["ann", "bob", "cyd"]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda owner: harness.run(provider, task(owner), preset="check", **model), owners))
    assert sorted(sorted(set(re.findall(r"(ann|bob|cyd)-step", str(run.run)))) for run in stored()) == [
        [owner] for owner in owners
    ]
    assert all(len(set(re.findall(r"(ann|bob|cyd)-step", seen.text))) <= 1 for seen in provider.reviews)


def test_with_no_model_the_agents_own_is_borrowed_or_a_name_is_asked_for(harness, provider):
    provider.memory = remind_at_review(2)
    if getattr(harness, "BORROWS", True):
        harness.run(provider, task())
        assert provider.reminded[:1] == [3]
    else:
        with pytest.raises(ValueError, match="model="):
            harness.run(provider, task())


@only(lacking="CANNOT_CANCEL")
def test_a_call_cancelled_in_a_review_ends_at_once_and_its_reminder_is_withheld(
    harness, provider, model, stored, settle
):
    review = HangingReview(provider)
    call = harness.arun(provider, task(), deadline=NEVER, **model)
    assert asyncio.run(review.cancel(call, within=TO_WIND_DOWN))
    review.finish(stored, settle, lambda: stop(harness))
    (run,) = stored()
    assert provider.reminded == []
    assert run.reminders == []
    assert run.reviews[0].silence


@only(having="CANNOT_CANCEL")
def test_a_call_that_cannot_be_cancelled_goes_on_at_the_deadline_and_its_reminder_is_withheld(
    harness, provider, model, stored, settle
):
    review = HangingReview(provider)
    assert f"ann-step-{STEPS}" in str(harness.run(provider, task(), deadline=0.2, **model))
    run = review.finish(stored, settle)
    assert provider.reminded == []
    assert run.reminders == []
    assert run.reviews[0].silence


@pytest.fixture
def refused(harness, provider, monkeypatch):
    """Reminders come before steps 3 and 4. Returns the requests that got a 400 for carrying the first."""
    monkeypatch.setenv("MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT", "2")  # so that a needless retry fails quickly
    silent, agent, requests = Say(calls=[SILENT]), provider.agent, []
    second = Say(calls=[save("goal", "Fix the build"), remind("The goal is a working build.", "goal")])
    provider.memory = script(silent, REMINDING, second, then=silent)

    def strict(seen):
        if "leave tests/ alone" not in seen.text:
            return agent(seen)
        requests.append(seen)
        return Raw(400, {"type": "error", "error": {"type": "invalid_request_error", "message": REFUSAL}})

    provider.agent = strict
    return requests


def last_message(seen):
    return str((seen.body.get("messages") or seen.body["input"])[-1])


@only(lacking="CANNOT_RESEND")
def test_after_a_refusal_the_plain_request_goes_out_and_later_reminders_go_inside(
    harness, provider, model, stored, refused, caplog
):
    assert f"ann-step-{STEPS}" in str(harness.run(provider, task(), **model))
    assert len(refused) == 1 or "mini" not in harness.__name__
    assert refused
    # Another harness may try the refused request again by itself.
    plain, later = [seen for seen in provider.requests if seen not in refused][2:4]
    assert not plain.reminded
    assert "ann-step-2" in last_message(plain)
    assert TAG in last_message(later)
    assert "ann-step-3" in last_message(later)
    (run,) = stored()
    assert run.reviews[1].silence == "the provider refused the changed request"
    assert [step for step, _ in run.reminders] == [4]
    assert "placement fault" in caplog.text


@only(having="CANNOT_RESEND")
def test_where_nothing_can_be_resent_a_refusal_reaches_the_agent_and_the_reminder_counts_as_sent(
    harness, provider, model, stored, refused, caplog
):
    try:
        outcome = harness.run(provider, task(), **model)
    except Exception as error:  # each harness has its own, and Claude Code reports it as a message
        outcome = error
    assert REFUSAL in str(outcome)
    assert provider.requests[2:] == refused
    (run,) = stored()
    assert [step for step, _ in run.reminders] == [3]
    assert "placement fault" not in caplog.text


# A hook, which KEEPS its reminders, never sees a draft: it stops a call that its host has already taken.
holding = pytest.mark.parametrize(
    "harness", [n for n in DRIVERS if not {"CANNOT_HOLD", "KEEPS"} & {*vars(load(n))}], indirect=True
)
BORROWING = ["harbor", "langchain_async", "mini_swe_agent", "openai_agents_model", "proxy"]
BORROWING += ["pydantic_ai_stream", "smolagents_tools"]


def write(harness, words):
    return harness.act(f"echo {words} && rm -f written")


def commands_of(run):
    return re.findall(r"draft-[a-z]+", " ".join(str(step.reply) for step in run.run.steps))


@holding
def test_under_check_only_a_reminder_stops_a_draft_and_the_loop_never_gets_that_one(
    harness, provider, model, stored
):
    """In one run, a draft only reads, one meets silence, one is stopped, and one meets a fault."""
    look = harness.look("draft-read") if hasattr(harness, "look") else harness.act("echo draft-read")
    drafts = [write(harness, f"draft-{name}") for name in ("silent", "stopped", "second", "fault")]
    reply, checks = script(look, *drafts, then=harness.finish()), []
    provider.agent = lambda seen: checks.append(sum(map(is_a_check, provider.reviews))) or reply(seen)
    silent = Say(calls=[SILENT])
    provider.memory = at_drafts(script(silent, REMINDING, silent, Raw(401), then=silent))
    history = str(harness.run(provider, task(), preset="check", **model))
    kept = ["draft-read", "draft-silent", "draft-second", "draft-fault"]
    assert list(dict.fromkeys(re.findall(r"draft-[a-z]+", history))) == kept
    assert TAG not in history
    assert checks[:6] == [0, 0, 1, 2, 3, 4]  # before each request; the draft that reads has none
    assert provider.reminded == [4]
    assert "draft-stopped" in last_message(provider.requests[3])
    assert not any("draft-stopped" in seen.text for seen in provider.requests[4:])
    (run,) = stored()
    assert commands_of(run) == kept
    assert [review.before_step for review in run.reviews if review.stopped] == [3]
    assert [review.before_step for review in run.reviews if review.fault] == [4]
    assert sum(review.usage.extra_agent_calls for review in run.reviews) == 1


@pytest.mark.parametrize("harness", BORROWING, indirect=True)
def test_under_check_a_borrowed_model_stops_a_draft_too(harness, provider):
    provider.memory = at_drafts(remind_at_review(1))
    provider.agent = script(write(harness, "draft-stopped"), then=harness.finish())
    assert "draft-stopped" not in str(harness.run(provider, task(), preset="check"))
    assert provider.reminded == [2]


@holding
def test_under_check_a_second_reply_is_checked_too(harness, provider, model):
    goal = Say(calls=[save("goal", "Fix the build"), remind("The goal is a working build.", "goal")])
    provider.memory = at_drafts(script(REMINDING, goal, then=Say(calls=[SILENT])))
    drafts = [write(harness, f"draft-{name}") for name in ("first", "second", "third")]
    provider.agent = script(*drafts, then=harness.finish())
    history = str(harness.run(provider, task(), preset="check", **model))
    assert set(re.findall(r"draft-[a-z]+", history)) == {"draft-third"}
    assert [seen.text.count(TAG) for seen in provider.requests[:4]] == [0, 1, 2, 0]


@holding
def test_under_check_an_empty_second_reply_gives_the_loop_the_draft(harness, provider, model):
    if hasattr(harness, "CANNOT_RESEND") or "mini_swe_agent" in harness.__name__:
        pytest.skip("this loop deals with an empty reply itself")
    provider.memory = at_drafts(remind_at_review(1))
    provider.agent = script(write(harness, "draft-first"), Say(), then=harness.finish())
    assert "draft-first" in str(harness.run(provider, task(), preset="check", **model))
    assert provider.reminded == [2]


@holding
def test_under_check_the_deadline_lets_the_first_reply_through(harness, provider, model):
    review = HangingReview(provider)
    provider.agent = script(write(harness, "draft-first"), then=harness.finish())
    history = harness.run(provider, task(), preset="check", deadline=0.2, **model)
    assert review.begun.wait(HANG)
    assert "draft-first" in str(history)
    assert provider.reminded == []


@holding
def test_under_lean_a_cue_holds_a_draft_unless_it_is_streamed(harness, provider, model, stored):
    cued = Say(calls=[save("no-tests", RULE, cue="draft-cued"), SILENT])
    provider.memory = script(cued, then=Say(calls=[SILENT]))
    steps = [harness.act(f"echo step-{number}") for number in range(4)]
    reply = script(*steps, write(harness, "draft-cued"), write(harness, "draft-next"), then=harness.finish())

    def agent(seen):
        end = time.monotonic() + HANG
        while len(provider.requests) == 5 and not any(run.reviews for run in stored()):
            assert time.monotonic() < end, "the review was never stored"
            time.sleep(0.02)  # the review that saves the cue runs in the background
        return reply(seen)

    provider.agent = agent
    history = str(harness.run(provider, task(), preset="lean", **model))
    assert provider.reminded == [6]
    assert ("draft-cued" in history) == bool(provider.requests[0].body.get("stream"))
    assert "draft-next" in history
    assert TAG not in history


@only(having="CANNOT_HOLD")
def test_where_no_draft_can_be_held_check_reminds_as_standard_does(harness, provider, model, stored):
    provider.memory = remind_at_review(2)
    harness.run(provider, task(), preset="check", **model)
    assert provider.reminded == [3]
    assert [review.before_step for review in stored()[0].reviews] == [2, 3, 4, 5]
