"""Read and change the requests and replies of Bedrock's Converse.

A block has no type there: the name of its one field says what it is.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from .._support.usage import Usage
from ..run import Call, Request, Turn
from .events import AWS_FRAMES, Content, begin_with, renumbered
from .shapes import Json, Reply, drops_thinking, nested, objects, role_of, string, tools_of

STREAM = AWS_FRAMES
HISTORY = "messages"
_PATH = re.compile(r"/model/(.+)/converse(?:-stream)?$")
_SPEAKERS = ("user", "assistant")
_MAY_BE_CLAUDE = re.compile(r"anthropic|claude|^arn:")
# Llama and Mistral refuse such text.
_TAKES_TEXT_AFTER_RESULTS = re.compile(r"anthropic|claude|amazon\.nova")
_INDEX = "contentBlockIndex"
_MEDIA = ("image", "video", "audio", "document")


def serves(method: str, path: str) -> bool:
    return method == "POST" and bool(model_in(path))


def model_in(path: str) -> str:
    return unquote(found[1]) if (found := _PATH.search(path)) else ""


def recognises(body: Any) -> bool:
    messages = objects(nested(body, HISTORY))
    return any(role_of(m) in _SPEAKERS and isinstance(m.get("content"), list) for m in messages)


def read(body: Json) -> Request:
    turns = [Turn("system", prompt)] if (prompt := _text(body.get("system"))) else []
    for position, message in enumerate(body[HISTORY]):
        role, blocks = role_of(message), objects(nested(message, "content"))
        if role == "assistant":
            turns.append(_agent_turn(blocks, position))
        if role in _SPEAKERS:
            turns += _results(blocks)
        if role in ("user", "system") and (text := _text(blocks)):
            turns.append(Turn("user" if role == "user" else "system", text, position=position))
    listed = objects(nested(body, "toolConfig", "tools"))
    tools = tools_of([tool.get("toolSpec") or tool.get("systemTool") for tool in listed])
    return Request(turns, bool(tools), tools=tools)


def conclude(request: Request, body: Json, path: str) -> Request:
    messages = body[HISTORY]
    changeable = role_of(messages[_last_spoken(messages, len(messages))]) == "user"
    return replace(request, changeable=changeable, signs=bool(_MAY_BE_CLAUDE.search(model_in(path))))


def _last_spoken(messages: list[Any], end: int) -> int:
    return next(index for index in reversed(range(end)) if role_of(messages[index]) in _SPEAKERS)


def _agent_turn(blocks: list[Json], position: int) -> Turn:
    calls = tuple(
        Call.of(string(use.get("name")), use.get("input"), string(use.get("toolUseId")))
        for use in _all(blocks, "toolUse")
    )
    signatures = (
        string(nested(thought, "reasoningText", "signature") or thought.get("redactedContent"))
        for thought in _all(blocks, "reasoningContent")
    )
    return Turn(
        "agent", _text(blocks), calls, signature=next(filter(None, signatures), ""), position=position
    )


def _results(blocks: list[Json]) -> Iterator[Turn]:
    for result in _all(blocks, "toolResult"):
        # `failed` is never False, since many loops say "success" whatever happened.
        failed = result.get("status") == "error" or None
        yield Turn("tool", _text(result.get("content")), (), string(result.get("toolUseId")), failed=failed)


def _all(blocks: list[Json], kind: str) -> list[Json]:
    return objects([block.get(kind) for block in blocks])


def _text(blocks: Any) -> str:
    return "\n".join(filter(None, map(_said_in, objects(blocks))))


def _said_in(block: Json) -> str:
    if "json" in block:
        return json.dumps(block["json"], ensure_ascii=False)
    source = nested(block, "document", "source")
    holder = block.get("citationsContent") or block.get("searchResult") or source
    text = block.get("text") or nested(block, "guardContent", "text", "text") or nested(source, "text")
    media = (f"[{kind}]" for kind in _MEDIA if kind in block)
    return string(text) or _text(nested(holder, "content")) or next(media, "")


def prefers_inside(body: Json) -> bool:
    return True  # roles must alternate


def place(body: Json, note: str, *, inside: bool, before: int | None = None, path: str = "") -> Json:
    """Return a copy of the body with `note` in the last user message, or in the one before `before`.

    The note goes after any cache point, so that the cached prefix is one that later requests share.
    """
    messages = list(body[HISTORY])
    last = _last_spoken(messages, len(messages) if before is None else before)
    blocks = list(messages[last]["content"])
    results = [index for index, block in enumerate(blocks) if nested(block, "toolResult")]
    model, earlier = model_in(path), (objects(nested(message, "content")) for message in messages[:last])
    loses_thinking = drops_thinking(model) and any(_all(old, "reasoningContent") for old in earlier)
    if results and (loses_thinking or not _TAKES_TEXT_AFTER_RESULTS.search(model)):
        block = blocks[results[-1]]
        content = _ending_with(block["toolResult"].get("content") or [], note)
        blocks[results[-1]] = block | {"toolResult": block["toolResult"] | {"content": content}}
    else:
        blocks.append({"text": note})
    messages[last] = messages[last] | {"content": blocks}
    return body | {HISTORY: messages}


def _ending_with(content: list[Json], note: str) -> list[Json]:
    """Return a result's content with `note` at its end.

    The note joins the last text if there is one, since some models take only one block in a result.
    """
    if content and (text := string(nested(content[-1], "text"))):
        return [*content[:-1], content[-1] | {"text": f"{text}\n\n{note}"}]
    return [*content, {"text": note}]


def without_thinking(body: Json, position: int) -> Json:
    messages = list(body[HISTORY])
    blocks = [block for block in messages[position]["content"] if not nested(block, "reasoningContent")]
    messages[position] = messages[position] | {"content": blocks or [{"text": "…"}]}
    return body | {HISTORY: messages}


def reply(response: Json) -> Reply:
    blocks, counts = objects(response["output"]["message"]["content"]), response.get("usage") or {}
    written = counts.get("cacheWriteInputTokens") or 0
    usage = Usage(
        calls=1,
        fresh_tokens=(counts.get("inputTokens") or 0) + written,
        written_tokens=written,
        cached_tokens=counts.get("cacheReadInputTokens") or 0,
        output_tokens=counts.get("outputTokens") or 0,
    )
    return Reply(
        [_agent_turn(blocks, 0)],
        hosted=any(use.get("type") == "server_tool_use" for use in _all(blocks, "toolUse")),
        usage=usage,
        results=tuple(_results(blocks)),
        blank=not blocks and response.get("stopReason") == "end_turn",
    )


def completes(event: Json) -> bool:
    return "messageStop" in event


def assemble(events: list[Json]) -> Json:
    whole: Json = {}
    blocks: dict[int, Json] = {}
    for event in events:
        whole |= event.get("messageStop") or event.get("metadata") or {}
        if start := event.get("contentBlockStart"):
            blocks[start[_INDEX]] = {kind: dict(about) for kind, about in start["start"].items()}
        elif piece := event.get("contentBlockDelta"):
            _add(blocks.setdefault(piece[_INDEX], {}), piece["delta"])
    return whole | {"output": {"message": {"role": "assistant", "content": list(blocks.values())}}}


def content_of(event: Json) -> Content:
    (flat,) = _flattened([event])
    use = nested(flat, "start", "toolUse")
    calls = bool(use) and nested(use, "type") != "server_tool_use"
    thinks = bool(nested(flat, "delta", "reasoningContent"))
    shows = bool(flat.get("start") or flat.get("delta")) and not thinks
    return Content(shows, calls, string(nested(flat, "delta", "text")), thinks)


def join(shown: list[Json], held: list[Json], second: list[Json], gap: str) -> list[Json]:
    shown, held, second = map(_flattened, (shown, held, second))
    thinking = {event[_INDEX] for event in second if nested(event, "delta", "reasoningContent")}
    begin_with(gap, (event.get("delta") for event in second), "text")
    return [{event.pop("type"): event} for event in renumbered(shown, held, second, _INDEX, thinking)]


def _flattened(events: list[Json]) -> list[Json]:
    return [payload | {"type": kind} for event in events for kind, payload in event.items()]


def _add(block: Json, delta: Json) -> None:
    def extend(target: Json, name: str, piece: Any) -> None:
        target[name] = string(target.get(name)) + string(piece)

    if "text" in delta:
        extend(block, "text", delta["text"])
    if use := delta.get("toolUse"):
        extend(block.setdefault("toolUse", {}), "input", use.get("input"))
    if thought := delta.get("reasoningContent"):
        held = block.setdefault("reasoningContent", {})
        extend(held.setdefault("reasoningText", {}), "signature", thought.get("signature"))
        extend(held, "redactedContent", thought.get("redactedContent"))
    if pieces := delta.get("toolResult"):
        block.setdefault("toolResult", {}).setdefault("content", []).extend(objects(pieces))
