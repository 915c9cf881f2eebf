"""Read ShareGPT's conversations, with tool calls as LLaMA-Factory, Hermes and Glaive write them.

A step is a `gpt` message, with the `function_call` messages right after it. A user message that begins with
`Observation:`, `<tool_response>` or the like is a tool's.
"""

import json
import re
from typing import Any

from ..run import Call, Source, Turn, format_value
from ..wire import chat
from ..wire.shapes import Json, nested, objects, text_of
from .recording import Recording, RunBuilder
from .records import failed_by, parsed, tools_of

_CALLERS = ("function_call", "function-call", "tool_call")
_SPEAKERS: dict[Source, tuple[str, ...]] = {
    "system": ("system", "developer"),
    "user": ("human", "user"),
    "agent": ("gpt", "assistant", "chatgpt", "model", "ai", "bot", "bing", "bard", *_CALLERS),
    "tool": ("observation", "tool", "function", "function_response", "function-response", "tool_response"),
}
_SOURCES = {speaker: source for source, speakers in _SPEAKERS.items() for speaker in speakers}
_THINKING = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)
_CALL = re.compile(r"<(tool_call|functioncall)>(.*?)(?:</\1>|<\|endoftext\|>|\Z)", re.DOTALL)
_NAME = re.compile(r"""["']name["']: *["']([^"']+)|<function=([^<>\s]+)>""")
_RESULT = re.compile(r"<tool_response>(.*?)(?:</tool_response>|\Z)", re.DOTALL)
_TOOLS = re.compile(r"<tools>\s*([\[{].*?)(?:</tools>|\Z)", re.DOTALL)
_OUTPUT = re.compile(
    r"<(?:tool_response|returncode|observation)>|(?:Observation|OBSERVATION|FUNCTION RESPONSE):"
    r"|EXECUTION RESULT of|New Terminal Output:|Current Terminal Screen:"
)


def runs(document: Any) -> list[Any] | None:
    return [document] if _messages(document) else None


def _messages(document: Any) -> Any:
    for key in ("conversations", "conversation"):
        found = parsed(nested(document, key))
        if any("from" in item or "role" in item for item in objects(found)):
            return found
    for found in (document, nested(document, "items"), nested(document, "messages")):
        if any("value" in item and str(item.get("from")).lower() in _SOURCES for item in objects(found)):
            return found
    return None


def read(run: Any, name: str) -> Recording:
    builder = RunBuilder()
    builder.set_time(nested(run, "timestamp"))
    if prompt := text_of(nested(run, "system") or nested(run, "system_prompt")):
        builder.add(Turn("system", prompt))
    response, begun, answered = 0, False, True
    listed = [m | {"from": str(m.get("from") or m.get("role") or "").lower()} for m in _messages(run)]
    for message in builder.known(listed, _SOURCES, key="from"):
        speaker = message["from"]
        source = _SOURCES[speaker]
        if not message.keys() & {"value", "content", "text", "tool_calls"}:
            raise KeyError("value")
        text = text_of(message.get("value") or message.get("content") or message.get("text")).strip()
        if source == "agent":
            # Calls that follow a reply's words, or each other, belong to that reply.
            response += answered or speaker not in _CALLERS
            builder.add(_reply(message, text, speaker in _CALLERS), response)
        elif source == "tool" or (begun and source == "user" and _OUTPUT.match(text)):
            wrapped = _RESULT.findall(text) if _RESULT.match(text) else []
            bare = Turn("tool", text, call_id=message.get("tool_call_id") or "")
            builder.extend(map(_result, wrapped) if wrapped else [bare])
        elif text:
            builder.add(Turn(source, text))
        begun, answered = begun or source == "agent", source != "agent"
    tools = tools_of(nested(run, "tools")) or tools_of(_listed_tools(builder.turns))
    return builder.recording(name, "sharegpt", user_turns=None, tools=tools)


def _reply(message: Json, text: str, is_call: bool) -> Turn:
    text = _THINKING.sub("", text).strip()
    calls = chat.turn_of(message | {"role": "assistant"}).calls
    if is_call and not _CALL.search(text):
        return Turn("agent", "", tuple(map(_call, objects(parsed(text)))) or (_call(text),))
    written = tuple(_call(body.strip()) for _, body in _CALL.findall(text))
    return Turn("agent", _CALL.sub("", text).strip(), calls or written)


def _call(written: Any) -> Call:
    """Read a written call. One that is not JSON, such as a Python literal, keeps its text as its argument."""
    call = parsed(written)
    call = nested(call, "function") or call
    if nested(call, "name"):
        return Call.of(call["name"], call.get("arguments", call.get("parameters")))
    named = _NAME.search(format_value(written))
    return Call.of(named[1] or named[2] if named else "", written)


def _result(body: str) -> Turn:
    wrapped = parsed(body)
    if not (nested(wrapped, "name") and "content" in wrapped):
        return Turn("tool", body.strip())
    content = wrapped["content"]
    text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
    return Turn("tool", text, tool=wrapped["name"], failed=failed_by(nested(content, "exit_code")))


def _listed_tools(turns: list[Turn]) -> list[Any]:
    """Read the tools that a system prompt has as one list, or one on each line."""
    found = _TOOLS.search(turns[0].text) if turns and turns[0].source == "system" else None
    return objects(parsed(found[1])) or objects(list(map(parsed, found[1].splitlines()))) if found else []
