"""Read a plain list of OpenAI Chat, Responses or Anthropic messages, bare or as the body of a request.

A step is an assistant message or, in Responses, a row of adjacent output items. A greeting before the first
user message is no step. In a run with no tools, later user messages may really be a program's output, so
their source is `unknown` unless `--user-turns` says.
"""

from typing import Any

from ..run import Turn
from ..wire import chat, messages, responses
from ..wire.shapes import Json, nested, objects, text_of
from .recording import Recording, RunBuilder
from .records import CHAT_ROLES, tools_of, with_known_blocks

_ANTHROPIC_BLOCKS = {"tool_use", "tool_result", "server_tool_use", "thinking", "redacted_thinking"}
_RESPONSES_PARTS = {"input_text", "output_text"}
_RESPONSES_ROLES = ("system", "developer", "user", "assistant", None)


def runs(document: Any) -> list[Any] | None:
    found = nested(document, "messages") or nested(document, "input") or document
    return [document] if any("role" in item for item in objects(found)) else None


def read(run: Any, name: str) -> Recording:
    body = run if isinstance(run, dict) else {"messages": run}
    items: list[Json] = body.get("messages") or body["input"]
    blocks = {block.get("type") for item in items for block in objects(item.get("content"))}
    in_chat = any(item.get("tool_calls") or item.get("role") in ("tool", "function") for item in items)
    typed = responses.turns_of(item for item in items if "role" not in item)
    builder = RunBuilder()
    if not in_chat and ("messages" not in body or typed or blocks & _RESPONSES_PARTS):
        format, turns = "openai-responses", responses.turns_of(builder.known(items, _RESPONSES_ROLES))
    elif not in_chat and ("system" in body or blocks & _ANTHROPIC_BLOCKS):
        known = filter(None, map(with_known_blocks, builder.known(items, ("system", "user", "assistant"))))
        format, turns = "anthropic", [turn for item in known for turn in messages.turns_of(item)]
    else:
        format, turns = "openai", [chat.turn_of(item) for item in builder.known(items, CHAT_ROLES)]
    if system := text_of(body.get("system") or body.get("instructions")):
        turns.insert(0, Turn("system", system))
    if turns and not any(turn.text or turn.calls for turn in turns):
        raise ValueError("no message has any `content`")
    tools = tools_of(body.get("tools") or body.get("functions"))
    builder.extend(turns)
    return builder.recording(name, format, user_turns=None, tools=tools)
