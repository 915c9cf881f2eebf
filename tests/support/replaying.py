"""Small runs, written in a line each, and what a memory agent makes of them."""

from memagent.recordings import Recording
from memagent.replay import replay
from memagent.run import Call, Request, Step, Turn
from memagent.runtime.messages import context_of
from memagent.settings import Settings
from memagent.sidecar import Sidecar


def call(tool, result="ok", **arguments):
    return Step(Turn("agent", "", (Call.of(tool, arguments, "1"),)), (Turn("tool", result, call_id="1"),))


def shell(command, result="ok"):
    return call("shell", result, command=command)


def talk(said, answer):
    return Step(Turn("agent", said), (Turn("user", answer),))


def sidecar(**settings):
    return Sidecar.of(
        Settings.load(**{"model": "rules", "preset": "check", "store": ":memory:"} | settings), live=False
    )


def replayed(task, *steps, system="", tools=(), **settings):
    opening = (*([Turn("system", system)] if system else []), Turn("user", task))
    history = replay(sidecar(**settings), Recording("run", "test", opening, list(steps), "user", tools))
    assert history.faults == []
    return history


def reminders(task, *steps, **settings):
    """The text of each, by the step that it came before."""
    return {step: reminder.text for step, reminder in replayed(task, *steps, **settings).reminders}


def forgetful(task, *steps, **settings):
    """A run with these steps, and the test for a context that holds only its task and the last two."""
    own = sidecar(**settings)
    handle = own.open_run([Turn("user", task)], own.caller())
    for step in steps:
        handle.record(step)
    kept = [Turn("user", task), *(turn for step in handle.run.steps[-2:] for turn in step.turns)]
    return handle, context_of(Request(kept))
