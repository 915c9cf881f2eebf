"""Find the model calls in a span. Their messages may be recorded by any of these conventions:

- `gen_ai.input.messages` and `gen_ai.output.messages`, on a span or an event: the current convention.
- `gen_ai.user.message`, `gen_ai.choice` and the like, as span events or log records: the one before it.
- `gen_ai.prompt` and `gen_ai.completion`, whole or as `gen_ai.prompt.0.content`: the first convention, and
  older OpenLLMetry.
- `llm.input_messages.0.message.content`: OpenInference.
- `ai.prompt.messages`: Vercel's AI SDK.

A message's parts may be in the convention's own form, or in that of the model's provider.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..run import Call, Source, Tool, Turn
from ..wire.shapes import Json, nested, objects, text_of
from . import gemini
from .otel_spans import Span, SpanEvent
from .records import parsed, tools_of

_ASKED = ("gen_ai.input.messages", "gen_ai.prompt", "llm.input_messages", "llm.prompts", "ai.prompt.messages")
_ANSWERED = ("gen_ai.output.messages", "gen_ai.completion", "llm.output_messages", "llm.completions")
_TOOLS = ("gen_ai.tool.definitions", "llm.request.functions", "llm.tools", "ai.prompt.tools")
_MESSAGE_EVENT = re.compile(r"gen_ai\.(\w+)\.message")
_INDEX = re.compile(r"\d{1,9}")
_SOURCES: dict[str, Source] = {"system": "system", "developer": "system", "user": "user", "human": "user"}
_SOURCES |= {"assistant": "agent", "model": "agent", "ai": "agent", "tool": "tool", "function": "tool"}
_CALLS = ("tool_call", "tool-call", "tool_use", "function_call", "toolUse")
_RESULTS = ("tool_call_response", "tool-result", "tool_result", "function_call_output", "toolResult")
_PARTS = ("text", "input_text", "output_text", "image", "image_url", "thinking", *_CALLS, *_RESULTS)


class TracedCall(NamedTuple):
    """One call to a model, with the turns of its request and of its reply."""

    span: Span
    asked: list[Turn]
    answered: list[Turn]
    tools: tuple[Tool, ...]
    time: float | None


def calls_in(span: Span) -> Iterator[TracedCall]:
    """Yield the calls in a span. There is one as a rule, but log records may put several under one span."""
    attributes = span.attributes
    for event in span.events:
        if event.name.startswith("gen_ai.content."):
            attributes = attributes | event.attributes
    if own := _in_attributes(span, attributes, span.end):
        yield own
        return
    listed = objects(parsed(attributes.get("events")))  # Pydantic AI before 1.0
    events = span.events + [SpanEvent(item.get("event.name") or "", item) for item in listed]
    details = [call for event in events if (call := _in_attributes(span, event.attributes, event.time))]
    if len(details) == 2 and not details[0].answered and not details[1].asked:  # one call in two events
        details = [details[0]._replace(answered=details[1].answered)]
    yield from details or _in_events(span, events)


def _in_attributes(span: Span, attributes: Json, time: float | None) -> TracedCall | None:
    asked = _turns_of(_messages(attributes, _ASKED), "user")
    replies = _messages(attributes, _ANSWERED)
    if attributes.keys() & {"ai.response.text", "ai.response.toolCalls"} and not replies:
        replies = [
            {
                "content": attributes.get("ai.response.text"),
                "tool_calls": attributes.get("ai.response.toolCalls"),
            }
        ]
    if int(attributes.get("gen_ai.request.choice.count") or 1) > 1:
        replies = replies[:1]
    # Gemini CLI gives its replies the role `system`.
    answered = _turns_of(
        [r | {"role": None} if r.get("role") == "system" else r for r in replies], "assistant"
    )
    return _call(span, span.attributes | attributes, asked, answered, time) if asked or answered else None


def _in_events(span: Span, events: list[SpanEvent]) -> Iterator[TracedCall]:
    """Read calls that have one event for each message of the request, and then one for each choice."""
    asked: list[Json] = []
    for event in events:
        body = parsed(event.body or event.attributes.get("gen_ai.event.content"))
        body = body if isinstance(body, dict) else event.attributes
        if role := _MESSAGE_EVENT.fullmatch(event.name):
            asked.append(body | {"role": role[1]})
        elif event.name == "gen_ai.choice" and not int(body.get("index") or 0):
            reply = body.get("message") or body.get("content")
            reply = reply if isinstance(reply, dict) else {"content": reply}
            answered = _turns_of([{"tool_calls": body.get("tool_calls")} | reply], "assistant")
            yield _call(span, span.attributes, _turns_of(asked, "user"), answered, span.end or event.time)
            asked = []
    if asked:
        yield _call(span, span.attributes, _turns_of(asked, "user"), [], span.end)


def _call(
    span: Span, attributes: Json, asked: list[Turn], answered: list[Turn], time: float | None
) -> TracedCall:
    prompt = _turns_of([{"content": _unquoted(attributes.get("gen_ai.system_instructions"))}], "system")
    asked = [turn for turn in prompt if turn not in asked] + asked
    listed = next(filter(None, (_listed(attributes, key) for key in _TOOLS)), None)
    listed = listed or nested(parsed(attributes.get("model_request_parameters")), "function_tools")
    tools = tools_of(
        [nested(t, "tool", "json_schema") or t for t in listed] if isinstance(listed, list) else None
    )
    return TracedCall(span, asked, answered, tools, time)


def _unquoted(value: Any) -> Any:
    return found if isinstance(found := parsed(value), str | list) else value


def _messages(attributes: Json, keys: tuple[str, ...]) -> list[Json]:
    for key in keys:
        found = _listed(attributes, key)
        found = nested(found, "messages") or ([found] if nested(found, "role") else found)
        if isinstance(found, str) and found.startswith(("[{", '{"')) and '"role"' in found:
            raise ValueError(f"{key} is not JSON; a limit on the length of attributes may have cut it")
        if found and isinstance(found, str) and not key.endswith("messages"):
            return [{"content": found}]
        messages = [nested(item, "message") or item for item in objects(found)]
        if any(message.keys() & {"role", "parts", "content"} for message in messages):
            return messages
    return []


def _listed(attributes: Json, key: str) -> Any:
    """Read a list that stands as JSON under `key`, or is spread over `key.0.role` and the like."""
    if key in attributes:
        return parsed(attributes[key])
    tree: Json = {}
    for name, value in attributes.items():
        if name.startswith(f"{key}."):
            *path, last = name.removeprefix(f"{key}.").split(".", 12)
            node = tree
            for part in path:
                node = node.setdefault(part, {})
            node[last] = value
    return _with_lists({index: item for index, item in tree.items() if _INDEX.fullmatch(index)})


def _with_lists(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    if all(map(_INDEX.fullmatch, tree)):
        return [_with_lists(tree[index]) for index in sorted(tree, key=int)]
    return {key: _with_lists(value) for key, value in tree.items()}


def _turns_of(messages: list[Json], default_role: str) -> list[Turn]:
    """Return the turns of some messages, joining a response that is spread over several into one turn."""
    turns: list[Turn] = []
    for turn in (turn for message in messages for turn in _turns(message, default_role)):
        if turn.source == "agent" and turns and (last := turns[-1]).source == "agent":
            turns[-1] = Turn("agent", text_of([last.text, turn.text]), last.calls + turn.calls)
        elif turn.text or turn.calls or turn.source == "tool":
            turns.append(turn)
    return turns


def _turns(message: Json, default_role: str) -> list[Turn]:
    role = (message.get("role") or default_role).lower()
    if role not in _SOURCES:
        return []
    source, parts = _SOURCES[role], _parts(message)
    if source != "system" and _are_geminis(message, parts):
        return [gemini.reply(parts)] if source == "agent" else gemini.heard(parts)
    text = text_of([_text(part) for part in parts if _kind(part) not in (*_CALLS, *_RESULTS)])
    if source == "agent":
        made = [part for part in parts if _kind(part) in _CALLS] + objects(parsed(message.get("tool_calls")))
        return [Turn("agent", text.strip(), tuple(map(_tool_call, made)))]
    results = [_result(part) for part in parts if _kind(part) in _RESULTS]
    if source == "tool" and not results:
        if isinstance(message.get("content"), dict | list):
            text = output_text(message["content"])
        call_id = _first(message, "tool_call_id", "id") or ""
        return [Turn("tool", text, (), call_id, message.get("name") or "")]
    return [*results, Turn(source, text)] if text else results


def _parts(message: Json) -> list[Any]:
    content = _first(message, "parts", "contents", "content")
    content = nested(content, "parts") or content
    if isinstance(content, str):
        # An attribute cannot hold objects, so parts often come as JSON text. A tool's result may be a JSON
        # list too, so the text counts as parts only if every item is one.
        inner = parsed(content) if content.startswith("[") else []
        return inner if objects(inner) and all(_kind(part) in _PARTS for part in inner) else [content]
    parts = content if isinstance(content, list) else [content] if content else []
    return [nested(part, "message_content") or part for part in parts]


def _are_geminis(message: Json, parts: list[Any]) -> bool:
    has_parts = message.get("parts") or nested(message, "content", "parts")
    return bool(has_parts) and not any(nested(part, "type") for part in parts)


def _kind(part: Any) -> Any:
    """Return a part's type. Bedrock's blocks have no `type`, and name it by their only key."""
    is_bare = isinstance(part, dict) and len(part) == 1
    return nested(part, "type") or (next(iter(part)) if is_bare else None)


def _text(part: Any) -> str:
    if _kind(part) in ("blob", "uri", "file"):
        return f"[{part.get('modality') or 'file'}]"
    if _kind(part) in ("reasoningContent", "server_tool_call", "server_tool_call_response"):
        return ""
    return text_of(part["content"] if nested(part, "type") == "text" and "content" in part else part)


def _tool_call(part: Json) -> Call:
    call = part.get("toolUse") or part.get("tool_call") or part
    body = call.get("function") or call
    arguments = _first(body, "arguments", "input", "args")
    return Call.of(body.get("toolName") or body["name"], arguments, _call_id(call))


def _result(part: Json) -> Turn:
    result = part.get("toolResult") or part
    output = _first(result, "response", "result", "output", "content")
    flagged = result.get("status") == "error" or str(nested(output, "type")).startswith("error-")
    if isinstance(output, dict) and output.keys() == {"type", "value"}:
        output = output["value"]
    name = _first(result, "name", "toolName") or ""
    failed = bool(flagged or _first(result, "is_error", "isError")) or None
    return Turn("tool", output_text(output), (), _call_id(result), name, failed)


def output_text(output: Any) -> str:
    """Return a tool's result as text. Data stays JSON, even if it has a key such as `type`."""
    if objects(output) and all(_kind(part) in _PARTS for part in output):
        return text_of(list(map(_text, output)))
    return json.dumps(output, ensure_ascii=False) if isinstance(output, dict | list) else text_of(output)


def _call_id(part: Json) -> Any:
    return _first(part, "call_id", "tool_use_id", "toolCallId", "toolUseId", "id") or ""


def _first(record: Json, *keys: str) -> Any:
    return next((record[key] for key in keys if record.get(key) is not None), None)
