"""Messages in a span. Instrumentations write the convention's parts, or pass on their provider's."""

import json
from typing import Any

from ..run import Call, Source, Turn
from ..wire.shapes import Json, text_of
from . import gemini
from .records import dig, objects, parsed

_SOURCES: dict[str, Source] = {"system": "system", "developer": "system", "user": "user", "human": "user"}
_SOURCES |= {"assistant": "agent", "model": "agent", "ai": "agent", "tool": "tool", "function": "tool"}
_CALLS = ("tool_call", "tool-call", "tool_use", "function_call", "toolUse")
_RESULTS = ("tool_call_response", "tool-result", "tool_result", "function_call_output", "toolResult")
_PARTS = ("text", "input_text", "output_text", "image", "image_url", "thinking", *_CALLS, *_RESULTS)


def turns_of(messages: list[Json], default_role: str) -> list[Turn]:
    """A response that is spread over several messages becomes one turn again."""
    turns: list[Turn] = []
    for turn in (turn for message in messages for turn in _turns(message, default_role)):
        if turn.source == "agent" and turns and (last := turns[-1]).source == "agent":
            turns[-1] = Turn("agent", text_of([last.text, turn.text]), last.calls + turn.calls)
        elif turn.text or turn.calls or turn.source == "tool":
            turns.append(turn)
    return turns


def _turns(message: Json, default_role: str) -> list[Turn]:
    role = (message.get("role") or default_role).lower()
    if role in ("thinking", "reasoning"):
        return []
    if role not in _SOURCES:
        raise ValueError(f"unknown role {role!r}")
    source, parts = _SOURCES[role], _parts(message)
    if source != "system" and _are_geminis(message, parts):
        return [gemini.reply(parts)] if source == "agent" else gemini.heard(parts)
    text = text_of([_text(part) for part in parts if _kind(part) not in (*_CALLS, *_RESULTS)])
    if source == "agent":
        made = [part for part in parts if _kind(part) in _CALLS] + objects(parsed(message.get("tool_calls")))
        return [Turn("agent", text.strip(), tuple(map(_call, made)))]
    results = [_result(part) for part in parts if _kind(part) in _RESULTS]
    if source == "tool" and not results:
        if isinstance(message.get("content"), dict | list):
            text = output_text(message["content"])
        call_id = _first(message, "tool_call_id", "id") or ""
        return [Turn("tool", text, (), call_id, message.get("name") or "")]
    return [*results, Turn(source, text)] if text else results


def _parts(message: Json) -> list[Any]:
    content = _first(message, "parts", "contents", "content")
    content = dig(content, "parts") or content
    if isinstance(content, str):
        # Attributes hold no structures, so parts often come as a text. So does a result that is a list.
        inner = parsed(content) if content.startswith("[") else []
        return inner if objects(inner) and all(_kind(part) in _PARTS for part in inner) else [content]
    parts = content if isinstance(content, list) else [content] if content else []
    return [dig(part, "message_content") or part for part in parts]


def _are_geminis(message: Json, parts: list[Any]) -> bool:
    has_parts = message.get("parts") or dig(message, "content", "parts")
    return bool(has_parts) and not any(dig(part, "type") for part in parts)


def _kind(part: Any) -> Any:
    """Bedrock's blocks have their kind as their one key."""
    is_bare = isinstance(part, dict) and len(part) == 1
    return dig(part, "type") or (next(iter(part)) if is_bare else None)


def _text(part: Any) -> str:
    if _kind(part) in ("blob", "uri", "file"):
        return f"[{part.get('modality') or 'file'}]"
    if _kind(part) in ("reasoningContent", "server_tool_call", "server_tool_call_response"):
        return ""
    return text_of(part["content"] if dig(part, "type") == "text" and "content" in part else part)


def _call(part: Json) -> Call:
    call = part.get("toolUse") or part.get("tool_call") or part
    body = call.get("function") or call
    arguments = _first(body, "arguments", "input", "args")
    return Call.of(body.get("toolName") or body["name"], arguments, _call_id(call))


def _result(part: Json) -> Turn:
    result = part.get("toolResult") or part
    output = _first(result, "response", "result", "output", "content")
    flagged = result.get("status") == "error" or str(dig(output, "type")).startswith("error-")
    if isinstance(output, dict) and output.keys() == {"type", "value"}:
        output = output["value"]
    name = _first(result, "name", "toolName") or ""
    failed = bool(flagged or _first(result, "is_error", "isError")) or None
    return Turn("tool", output_text(output), (), _call_id(result), name, failed)


def output_text(output: Any) -> str:
    """A result that is data stays JSON, even where it has a key such as `type`."""
    if objects(output) and all(_kind(part) in _PARTS for part in output):
        return text_of(list(map(_text, output)))
    return json.dumps(output, ensure_ascii=False) if isinstance(output, dict | list) else text_of(output)


def _call_id(part: Json) -> Any:
    return _first(part, "call_id", "tool_use_id", "toolCallId", "toolUseId", "id") or ""


def _first(record: Json, *keys: str) -> Any:
    return next((record[key] for key in keys if record.get(key) is not None), None)
