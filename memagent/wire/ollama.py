"""Read and change Ollama's /api/chat, whose messages are nearly those of Chat Completions."""

from itertools import takewhile
from typing import Any

from .._support.usage import Usage
from ..run import Request, Turn
from . import chat
from .chat import conclude as conclude
from .chat import place as place
from .events import JSON_LINES, Content, begin_with
from .shapes import Json, Reply, nested, numbered, objects, role_of, string, tools_of

STREAM = JSON_LINES
HISTORY = "messages"
_ROLES = ("system", "user", "assistant", "tool")
_OWN_FIELDS = {"options", "think", "keep_alive", "format", "tools"}  # the SDK always sends `tools`


def serves(method: str, path: str) -> bool:
    return method == "POST" and path.endswith("/api/chat")


def recognises(body: Any) -> bool:
    """Say whether a body is Ollama's, by the fields that only Ollama has.

    Many web applications have this route too, and also take `model`, `messages` and `stream` there.
    """
    spoken = [message for message in objects(nested(body, HISTORY)) if role_of(message) in _ROLES]
    if not (spoken and string(body.get("model")) and body.keys() & _OWN_FIELDS):
        return False
    return all(isinstance(m.get("content"), str | None) and "parts" not in m for m in spoken)


def read(body: Json) -> Request:
    turns = (_turn(m, position) for position, m in enumerate(body[HISTORY]) if role_of(m) in _ROLES)
    tools = tools_of(body.get("tools"))
    return Request(numbered(turns), bool(tools), tools=tools)


def _turn(message: Json, position: int = 0) -> Turn:
    turn = chat.turn_of(message, position)
    return turn._replace(tool=string(message.get("tool_name")) or turn.tool, signature="")


def prefers_inside(body: Json) -> bool:
    """Say whether a note must go inside the last tool result.

    The models' templates drop all thinking from before the last user message.
    """
    messages = body[HISTORY]
    this_turn = takewhile(lambda message: role_of(message) != "user", reversed(messages))
    return role_of(messages[-1]) == "tool" and any(nested(message, "thinking") for message in this_turn)


def without_thinking(body: Json, position: int) -> Json:
    return body  # Ollama's thinking is never signed.


def reply(response: Json) -> Reply:
    read, written = response.get("prompt_eval_count") or 0, response.get("eval_count") or 0
    return Reply(
        numbered([_turn(response["message"] | {"role": "assistant"})]),
        model=string(response.get("model")),
        usage=Usage(calls=1, fresh_tokens=read, output_tokens=written),
    )


def completes(event: Json) -> bool:
    return event.get("done") is True


def assemble(events: list[Json]) -> Json:
    pieces = objects([event.get("message") for event in events])
    text = "".join(string(piece.get("content")) for piece in pieces)
    calls = [call for piece in pieces for call in objects(piece.get("tool_calls"))]
    return events[-1] | {"message": {"content": text, "tool_calls": calls}}


def content_of(event: Json) -> Content:
    text, thinking, calls = (nested(event, "message", name) for name in ("content", "thinking", "tool_calls"))
    return Content(bool(text or thinking), bool(calls), string(text))


def join(shown: list[Json], held: list[Json], second: list[Json], gap: str) -> list[Json]:
    begin_with(gap, (event.get("message") for event in second), "content")
    return second
