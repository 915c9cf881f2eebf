"""Read tau-bench's results. Only `traj` is read, because `info` and `reward` hold the answer.

A step is an assistant message. The simulated user counts as the user, but `API output:` is a tool's.
"""

import json
import re
from typing import Any

from ..run import Call, Turn
from ..wire import chat
from ..wire.shapes import Json
from .recording import Recording, RunBuilder
from .records import CHAT_ROLES

_API_OUTPUT = "API output: "
_SIGNAL = re.compile(r"###(?:STOP|TRANSFER|OUT-OF-SCOPE)###")


def runs(document: Any) -> list[Json] | None:
    return [document] if isinstance(document, dict) and "traj" in document else None


def read(run: Json, name: str) -> Recording:
    builder = RunBuilder()
    turns: list[Turn] = []
    for turn in map(chat.turn_of, builder.known(run["traj"] or (), CHAT_ROLES)):
        answers_agent = bool(turns) and turns[-1].source == "agent"
        if turn.source == "user" and answers_agent and turn.text.startswith(_API_OUTPUT):
            # The ReAct and Act agents write a call as text, and get its result as a user message.
            turns[-1] = turns[-1]._replace(calls=_written_call(turns[-1].text))
            turn = Turn("tool", turn.text.removeprefix(_API_OUTPUT))
        if turn.source == "tool":
            turn = turn._replace(failed=turn.text.startswith(("Error:", "Unknown action")) or None)
        turns.append(without_signals(turn) if turn.source == "user" else turn)
    builder.extend(turns)
    return builder.recording(name, "tau-bench")


def without_signals(turn: Turn) -> Turn:
    """Remove the token with which the simulated user tells the harness that a conversation is over."""
    return turn._replace(text=_SIGNAL.sub("", turn.text).strip())


def _written_call(text: str) -> tuple[Call, ...]:
    try:
        action = json.loads(text.rpartition("Action:")[2])
        return (Call.of(action["name"], action["arguments"]),)
    except (ValueError, LookupError, TypeError, RecursionError):
        return ()
