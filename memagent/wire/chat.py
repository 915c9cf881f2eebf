"""Read and change the requests and replies of OpenAI's Chat Completions."""

from dataclasses import replace
from itertools import takewhile
from typing import Any

from ..run import Call, Request, Source, Turn
from .events import SSE, Content, begin_with
from .shapes import (
    THINKING,
    Json,
    Reply,
    drops_thinking,
    kind_of,
    nested,
    objects,
    openai_usage,
    role_of,
    signature_of,
    string,
    text_of,
    tools_of,
    with_text,
)

STREAM = SSE
HISTORY = "messages"
# LiteLLM and OpenRouter put Claude's thinking in these fields.
_THOUGHTS = ("thinking_blocks", "reasoning_details")
# Servers differ in which of these fields holds the reasoning.
_REASONING = ("reasoning", "reasoning_content")
_SOURCES: dict[str, Source] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "agent",
    "tool": "tool",
    "function": "tool",
}


def serves(method: str, path: str) -> bool:
    return method == "POST" and path.endswith("/chat/completions")


def recognises(body: Any) -> bool:
    messages = nested(body, "messages")
    return isinstance(messages, list) and ("model" in body or any(role_of(m) in _SOURCES for m in messages))


def read(body: Json) -> Request:
    turns = [turn_of(m, position) for position, m in enumerate(body["messages"]) if role_of(m) in _SOURCES]
    tools = tools_of(body.get("tools") or body.get("functions"))
    has_effects = "web_search_options" in body or body.get("n") not in (None, 1)
    signs = "thinking" in body or "claude" in string(body.get("model")).lower()
    return Request(turns, bool(tools), signs=signs, has_effects=has_effects, tools=tools)


def conclude(request: Request, body: Json, path: str) -> Request:
    if not request.turns:
        raise ValueError("the request has no message with a role that we know")
    return replace(request, changeable=request.turns[-1].source != "agent")


def turn_of(message: Json, position: int = 0) -> Turn:
    source = _SOURCES[message["role"]]
    text = text_of(message.get("content") or message.get("refusal"))
    if source == "tool":
        return Turn(source, text, (), string(message.get("tool_call_id")), string(message.get("name")))
    if source != "agent":
        return Turn(source, text, position=position)
    calls = message.get("tool_calls") or (
        [{"function": old}] if (old := message.get("function_call")) else []
    )
    thoughts = [block for name in (*_THOUGHTS, "content") for block in objects(message.get(name))]
    signature = signature_of(thoughts)
    return Turn(source, text, tuple(map(_call, objects(calls))), signature=signature, position=position)


def _call(call: Json) -> Call:
    body = call.get("function") or call.get("custom")
    arguments = nested(body, "arguments")
    given = nested(body, "input") if arguments is None else arguments
    return Call.of(string(nested(body, "name")) or kind_of(call), given, string(call.get("id")))


def prefers_inside(body: Json) -> bool:
    """Say whether a note must go inside the last tool result.

    Open reasoning models and older Claude models drop all reasoning from before the last user message.
    """
    messages = objects(body["messages"])
    if not messages or role_of(messages[-1]) != "tool":
        return False
    this_turn = takewhile(lambda message: role_of(message) != "user", reversed(messages))
    replies = [message for message in this_turn if role_of(message) == "assistant"]
    if any(turn_of(reply).signature for reply in replies):
        return drops_thinking(string(body.get("model")))
    return any(reply.get(name) for reply in replies for name in (*_REASONING, *_THOUGHTS))


def place(body: Json, note: str, *, inside: bool, before: int | None = None, path: str = "") -> Json:
    messages = list(body["messages"])
    end = len(messages) if before is None else before
    if inside:
        last = next(index for index in reversed(range(end)) if role_of(messages[index]) in _SOURCES)
        messages[last] = messages[last] | {"content": with_text(messages[last].get("content"), note, "text")}
    else:
        messages.insert(end, {"role": "user", "content": note})
    return body | {"messages": messages}


def without_thinking(body: Json, position: int) -> Json:
    messages = list(body["messages"])
    message = {name: value for name, value in messages[position].items() if name not in _THOUGHTS}
    if isinstance(content := message.get("content"), list):
        message["content"] = [block for block in content if kind_of(block) not in THINKING] or None
    messages[position] = message
    return body | {"messages": messages}


def reply(response: Json) -> Reply:
    turns = [turn_of(choice["message"] | {"role": "assistant"}) for choice in response["choices"]]
    usage = openai_usage(response, "prompt_tokens", "completion_tokens")
    return Reply(turns, model=response.get("model") or "", usage=usage)


def completes(event: Json) -> bool:
    return any(
        choice.get("finish_reason") not in (None, "", "error") for choice in event.get("choices") or ()
    )


def assemble(events: list[Json]) -> Json:
    texts: dict[int, list[str]] = {}
    calls: dict[int, dict[object, Json]] = {}
    thoughts: dict[int, list[Json]] = {}
    for choice in (choice for event in events for choice in event.get("choices") or ()):
        index, delta = choice.get("index", 0), choice.get("delta") or {}
        texts.setdefault(index, []).append(text_of(delta.get("content") or delta.get("refusal")))
        thoughts.setdefault(index, []).extend(part for name in _THOUGHTS for part in objects(delta.get(name)))
        old = [{"function": delta["function_call"]}] if delta.get("function_call") else []
        for part in delta.get("tool_calls") or old:
            blank = {"id": part.get("id"), "function": {"name": "", "arguments": ""}}
            call = calls.setdefault(index, {}).setdefault(part.get("index", part.get("id")), blank)
            piece = part.get("function") or {}
            call["function"]["name"] = call["function"]["name"] or piece.get("name") or ""
            call["function"]["arguments"] += piece.get("arguments") or ""
    messages = [
        {"content": "".join(texts[i]), "tool_calls": [*calls.get(i, {}).values()], _THOUGHTS[0]: thoughts[i]}
        for i in texts
    ]
    about = {name: event[name] for event in events for name in ("model", "usage") if event.get(name)}
    return about | {"choices": [{"message": message} for message in messages]}


def content_of(event: Json) -> Content:
    delta = next(iter(_deltas([event])), {})
    text, calls = text_of(delta.get("content")), bool(delta.get("tool_calls") or delta.get("function_call"))
    thinks = any(map(delta.get, _THOUGHTS))
    shows = bool(text) or (not thinks and any(value for name, value in delta.items() if name != "role"))
    return Content(shows, calls, text, thinks)


def join(shown: list[Json], held: list[Json], second: list[Json], gap: str) -> list[Json]:
    deltas = _deltas(second)
    signed = signature_of(
        [part for delta in deltas for name in _THOUGHTS for part in objects(delta.get(name))]
    )
    for delta in deltas:
        for name in ("role", *_THOUGHTS, *_REASONING) if signed else ("role",):
            delta.pop(name, None)
    begin_with(gap, deltas, "content")
    identity = {name: shown[-1][name] for name in ("id", "created") if name in shown[-1]}
    return [event | identity for event in second]


def _deltas(events: list[Json]) -> list[Json]:
    return objects([choice.get("delta") for event in events for choice in objects(event.get("choices"))])
