"""Read mini-swe-agent's trajectories: the bare list of early versions, 1.x and 2.x.

A step is a response, even one that 2.x keeps only inside a format error. The exit message and commands that a
person typed are no steps. After the task, a user message is a command's output, unless it is a person's
interruption, rejection or new task.
"""

import re
from collections.abc import Iterator
from typing import Any

from ..run import Call, Turn
from ..wire import chat, responses
from ..wire.shapes import Json, nested, objects, text_of
from .recording import Recording, RunBuilder
from .records import CHAT_ROLES, failed_by

_RETURN_CODE = re.compile(r"(?:<exception>.*?</exception>\s*)?<returncode>(-?\d+)</returncode>", re.DOTALL)
# These are the only ways in which a person speaks after the task.
_PERSON = re.compile(
    r"(?:Interrupted by user|The user added a new task|"
    r"Commands? not executed\. The user rejected your commands? with the following message): "
)
_NOTICES = ("UserInterruption", "UserRejection", "UserNewTask")


def runs(document: Any) -> list[Any] | None:
    stamped = str(nested(document, "trajectory_format")).startswith("mini-swe-agent")
    if stamped or nested(document, "info", "mini_version"):
        return [document]
    return [document] if any(map(_is_ours, objects(nested(document, "messages") or document))) else None


def _is_ours(message: Json) -> bool:
    if message.get("role") == "user":
        return bool(_RETURN_CODE.match(text_of(message.get("content"))))
    return message.get("role") == "exit" or nested(message, "extra", "actions") is not None


def read(run: Any, name: str) -> Recording:
    builder = RunBuilder()
    started = False
    messages = run["messages"] if isinstance(run, dict) else run
    for message in builder.known(messages, (*CHAT_ROLES, "exit", None)):
        extra = message.get("extra")
        builder.set_time(
            nested(extra, "timestamp") or message.get("timestamp") or nested(extra, "response", "created")
        )
        if nested(extra, "interrupt_type") == "FormatError":
            # Version 2.x keeps a response that it could not parse only inside the error message.
            if not builder.turns or builder.turns[-1].source != "agent":
                builder.add(_refused(message["extra"]))
            builder.add(Turn("tool", text_of(message["content"]), failed=True))
            started = True
        elif message.get("role") != "exit":
            for turn in _turns(message):
                started = started or turn.source == "agent"
                builder.add(_heard(turn, message) if started and turn.source in ("user", "tool") else turn)
    return builder.recording(name, "mini-swe-agent")


def _turns(message: Json) -> Iterator[Turn]:
    if message.get("object") == "response":
        turns = responses.reply(message).turns
    elif not message.get("role"):
        turns = responses.turns_of([message])
    else:
        turns = [chat.turn_of(message)]
    for turn in turns:
        actions = nested(message, "extra", "actions") if turn.source == "agent" and not turn.calls else None
        yield turn._replace(calls=tuple(Call.of("", a["command"]) for a in actions)) if actions else turn


def _refused(extra: Json) -> Turn:
    response: Any = extra.get("response")
    if nested(response, "choices"):
        return chat.reply(response).turns[0]
    if nested(response, "output"):
        return responses.reply(response).turns[0]
    return Turn("agent", text_of(extra.get("model_response")))


def _heard(turn: Turn, message: Json) -> Turn:
    code = nested(message, "extra", "returncode")
    if turn.source == "user" and code is None:
        if person := _PERSON.match(turn.text):
            return Turn("user", turn.text[person.end() :])
        if nested(message, "extra", "actions"):  # a command that the person typed
            return turn
        if nested(message, "extra", "interrupt_type") in _NOTICES:
            return Turn("system", turn.text)
    if code is None and (written := _RETURN_CODE.match(turn.text)):
        code = int(written[1])
    return turn._replace(source="tool", failed=failed_by(code))
