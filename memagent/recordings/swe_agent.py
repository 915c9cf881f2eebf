"""Read SWE-agent's .traj files, from 0.x on.

Each of a file's `attempts` is a run. A step is a response, even one that was refused and asked for again.
Demonstrations, subroutines and "Exit due to ..." are no steps. User messages after the task are a tool's.
"""

import re
from collections.abc import Iterator
from typing import Any

from ..run import Call, Turn
from ..wire import chat
from ..wire.shapes import Json, nested, objects, text_of
from .recording import Recording, RunBuilder
from .records import CHAT_ROLES

# When SWE-agent gives up, it writes the reason as if the model had said it.
_GAVE_UP = re.compile(r"Exit(?:ing)? due to [^\n]*")


def runs(document: Any) -> list[Json] | None:
    if attempts := [attempt for attempt in objects(nested(document, "attempts")) if _is_run(attempt)]:
        return attempts  # the top level only repeats the best one
    return [document] if _is_run(document) else None


def _is_run(document: Any) -> bool:
    history, trajectory = (objects(nested(document, key)) for key in ("history", "trajectory"))
    return any(
        "role" in entry and ("agent" in entry or "trajectory" in document) for entry in history
    ) or any(
        {"action", "observation"} <= step.keys() and step.keys() & {"response", "thought"}
        for step in trajectory
    )


def read(run: Json, name: str) -> Recording:
    builder = RunBuilder()
    turns = list(_history(builder.known(run.get("history") or [], CHAT_ROLES)))
    steps = [step for step in run.get("trajectory") or () if step.keys() & {"response", "thought"}]
    steps = [step for step in steps if not _GAVE_UP.match(step.get("response") or "")]
    replies = [index for index, turn in enumerate(turns) if turn.source == "agent"]
    if len(steps) > len(replies):
        # Only the trajectory keeps a response that was refused and asked for again.
        opening = turns[: replies[0]] if replies else turns
        turns = [*(opening or _first_prompt(steps[0])), *(turn for step in steps for turn in _step(step))]
    elif steps and turns[-1].source == "agent":
        turns.append(_step(steps[-1])[1])  # 0.x ends its history before the last observation
    builder.extend(turns)
    return builder.recording(name, "swe-agent", "tool")


def _history(history: list[Json]) -> Iterator[Turn]:
    entries = [e for e in history if not e.get("is_demo") and e.get("message_type") != "demonstration"]
    main = next((entry.get("agent") for entry in entries if entry["role"] == "assistant"), None)
    started = False
    for entry in entries:
        if started and entry.get("agent", main) != main:
            continue  # this entry belongs to a subroutine
        turn = chat.turn_of(entry)
        if turn.source == "agent":
            if not turn.calls and _GAVE_UP.match(turn.text):
                return
            started = True
            yield turn._replace(calls=turn.calls or _command(entry))
        elif started and turn.source != "system":
            yield Turn("tool", turn.text, call_id=(entry.get("tool_call_ids") or [turn.call_id])[0])
        else:
            yield turn


def _first_prompt(step: Json) -> list[Turn]:
    prompt = step.get("query") or step.get("messages") or []
    turns = list(_history([entry for entry in prompt if entry.get("role") in CHAT_ROLES]))
    return turns[: next((index for index, turn in enumerate(turns) if turn.source == "agent"), None)]


def _step(step: Json) -> tuple[Turn, Turn]:
    reply = Turn("agent", text_of(step.get("response") or step.get("thought")), _command(step))
    return reply, Turn("tool", text_of(step.get("observation")))


def _command(entry: Json) -> tuple[Call, ...]:
    action = text_of(entry.get("action")).strip()
    return (Call.of("", action),) if action else ()
