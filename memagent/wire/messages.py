"""Read and change the requests and replies of Anthropic's Messages."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from .._support.usage import Usage
from ..run import Call, Request, Turn
from .events import SSE, Content, begin_with, renumbered
from .shapes import (
    THINKING,
    Json,
    Reply,
    compaction,
    drops_thinking,
    is_compaction,
    kind_of,
    nested,
    objects,
    role_of,
    signature_of,
    string,
    text_of,
    tools_of,
    with_text,
)

STREAM = SSE
HISTORY = "messages"
_SPEAKERS = ("user", "assistant")
_STREAMED_IN_PIECES = {"text", "signature", "partial_json", "content", "encrypted_content"}


def serves(method: str, path: str) -> bool:
    on_vertex = "/publishers/anthropic/" in path and path.lower().endswith("rawpredict")
    return method == "POST" and (path.endswith("/v1/messages") or (on_vertex and "count-tokens" not in path))


def recognises(body: Any) -> bool:
    messages = nested(body, "messages")
    if not isinstance(messages, list) or not ("model" in body or "anthropic_version" in body):
        return False
    return "thread" in body or any(role_of(message) in _SPEAKERS for message in messages)


def read(body: Json) -> Request:
    turns = [Turn("system", text_of(body["system"]))] if body.get("system") else []
    for position, message in enumerate(body["messages"]):
        if (role := role_of(message)) == "assistant":
            turns += _reply_turns(_blocks(message.get("content")), position)
        elif role in ("user", "system") and "content" in message:
            turns += turns_of(message, position)
    tools, follows = tools_of(body.get("tools")), string(nested(body, "thread", "previous_message_id"))
    return Request(turns, bool(tools), follows, signs=True, tools=tools)


def conclude(request: Request, body: Json, path: str) -> Request:
    if token := _token(body):
        return replace(request if request.follows else _resuming(request, body, token), changeable=False)
    compacts = body.get("compaction") is not None
    return replace(request, compacts=compacts, changeable=not compacts and _takes_text(body["messages"]))


def _token(body: Json) -> str:
    """Return the request's token for resuming a reply that was paused or refused, or "".

    The provider honours the token only if the request is otherwise the same.
    """
    credit = body.get("fallback_credit_token")
    return string(nested(body, "resumption", "token") or nested(credit, "token") or credit)


def _resuming(request: Request, body: Json, token: str) -> Request:
    messages, turns = body["messages"], request.turns
    at = len(messages) - (role_of(messages[-1]) == "assistant")
    first = next((i for i, t in enumerate(turns) if t.source == "agent" and t.position == at), len(turns))
    begun = _agent_turn(_blocks(messages[at].get("content")) if at < len(messages) else [], at)
    return replace(request, turns=turns[:first], resumes=begun._replace(signature=token))


def _takes_text(messages: list[Json]) -> bool:
    """Say whether a text may be added to the last user turn.

    While a hosted tool waits for the agent's own tools, the turn may hold nothing but their results.
    """
    end = _end_of_turn(messages, len(messages))
    if not end or role_of(messages[end - 1]) != "user":
        return False
    reply = next((message for message in reversed(messages) if role_of(message) == "assistant"), {})
    blocks = objects(reply.get("content"))
    answered = [block.get("tool_use_id") for block in blocks]
    return not any(
        (kind_of(block).endswith("_tool_use") and block.get("id") not in answered)
        or (kind_of(block) == "tool_use" and kind_of(block.get("caller")) not in ("", "direct"))
        for block in blocks
    )


def turns_of(message: Json, position: int = 0) -> Iterator[Turn]:
    """Yield the turns of one message. An assistant's message is a single turn."""
    role, blocks = message["role"], _blocks(message["content"])
    if role == "assistant":
        yield _agent_turn(blocks, position)
        return
    if role not in ("user", "system"):
        raise ValueError(f"unknown role {role!r}")
    yield from (_result(block) for block in blocks if kind_of(block) == "tool_result")
    if spoken := [block for block in blocks if kind_of(block) != "tool_result"]:
        yield Turn(role, text_of(spoken), position=position)


def _reply_turns(blocks: list[Json], position: int) -> Iterator[Turn]:
    """Yield any compaction, then the reply itself, and then the results of its hosted tools."""
    compactions = [block for block in blocks if kind_of(block) == "compaction" and _summary(block)]
    for block in compactions:
        yield compaction(_summary(block), string(block.get("content")), position)
    if len(compactions) < len(blocks) or not blocks:
        yield _agent_turn(blocks, position)
    yield from (_result(block) for block in blocks if kind_of(block).endswith("_tool_result"))


def _summary(block: Json) -> str:
    return string(block.get("content") or block.get("encrypted_content"))


def _agent_turn(blocks: list[Json], position: int) -> Turn:
    text = "\n".join(string(block.get("text")) for block in blocks if kind_of(block) == "text")
    calls = tuple(
        Call.of(string(block.get("name")), block.get("input"), string(block.get("id")))
        for block in blocks
        if kind_of(block).endswith("tool_use")
    )
    return Turn("agent", text, calls, signature=signature_of(blocks), position=position)


def _result(block: Json) -> Turn:
    content = block.get("content")
    failed = block.get("is_error") or kind_of(content).endswith("_error") or nested(content, "return_code")
    # `failed` is never False, since many loops say `is_error: false` whatever happened.
    return Turn("tool", text_of(content), (), string(block.get("tool_use_id")), failed=bool(failed) or None)


def prefers_inside(body: Json) -> bool:
    return False  # the provider joins user messages that follow each other


def place(body: Json, note: str, *, inside: bool, before: int | None = None, path: str = "") -> Json:
    body, messages = dict(body), list(body["messages"])
    end = _end_of_turn(messages, len(messages) if before is None else before)
    at_end = before is None or (_token(body) and before >= len(messages) - 1)
    last, ours = messages[end - 1], {"type": "text", "text": note}
    if at_end and (marker := body.pop("cache_control", None)):
        # A top-level cache marker means "the last block". That would now be our note, which no later request
        # has, so the marker moves to the block before it.
        *blocks, final = _blocks(last["content"])
        last = last | {"content": [*blocks, final | {"cache_control": final.get("cache_control") or marker}]}
    if _would_end_thinking(messages[:end], string(body.get("model")) or path):
        *blocks, final = last["content"]
        final = final | {"content": with_text(final.get("content"), note, "text")}
        messages[end - 1] = last | {"content": [*blocks, final]}
    elif inside:
        messages[end - 1] = last | {"content": [*_blocks(last.get("content")), ours]}
    else:
        messages[end - 1 : end] = [last, {"role": "user", "content": [ours]}]
    return body | {"messages": messages}


def _would_end_thinking(messages: list[Json], model: str) -> bool:
    """Say whether text after the last tool result would cost the model its thinking.

    No such model binds its thinking to the history, so the pin need not record this choice.
    """
    blocks = objects(messages[-1].get("content"))
    if not (drops_thinking(model) and blocks and kind_of(blocks[-1]) == "tool_result"):
        return False
    if not all(kind_of(part) in ("text", "image") for part in objects(blocks[-1].get("content"))):
        return False  # search results and references to tools take no text beside them
    return any(kind_of(block) in THINKING for m in messages for block in objects(nested(m, "content")))


def without_thinking(body: Json, position: int) -> Json:
    messages = list(body["messages"])
    blocks = [block for block in messages[position]["content"] if kind_of(block) not in THINKING]
    messages[position] = messages[position] | {"content": blocks or "…"}
    return body | {"messages": messages}


def reply(response: Json) -> Reply:
    blocks, details = objects(response["content"]), response.get("stop_details")
    turns = list(_reply_turns(blocks, 0))
    tokens = nested(details, "resumption", "token"), nested(details, "fallback_credit_token")
    return Reply(
        [turn for turn in turns if turn.source == "agent"][-1:],
        ids=(string(response.get("id")),),
        hosted=any(map(is_compaction, turns)) or any(kind_of(b).endswith("_tool_use") for b in blocks),
        model=string(response.get("model")),
        usage=_usage(response.get("usage") or {}),
        results=tuple(turn for turn in turns if turn.source == "tool"),
        tokens=tuple(filter(string, tokens)),
        blank=not blocks and response.get("stop_reason") == "end_turn",
    )


def _usage(counts: Json) -> Usage:
    written = counts.get("cache_creation_input_tokens") or 0
    return Usage(
        calls=1,
        fresh_tokens=(counts.get("input_tokens") or 0) + written,
        written_tokens=written,
        cached_tokens=counts.get("cache_read_input_tokens") or 0,
        output_tokens=counts.get("output_tokens") or 0,
    )


def completes(event: Json) -> bool:
    return event.get("type") == "message_delta"


def assemble(events: list[Json]) -> Json:
    message: Json = {}
    blocks: dict[int, Json] = {}
    for event in events:
        if event.get("type") == "message_start":
            message = event["message"]
        elif event.get("type") == "message_delta":
            counts = {name: count for name, count in (event.get("usage") or {}).items() if count}
            message = message | (event.get("delta") or {}) | {"usage": (message.get("usage") or {}) | counts}
        elif event.get("type") == "content_block_start":
            blocks[event["index"]] = dict(event["content_block"])
        elif event.get("type") == "content_block_delta":
            block = blocks[event["index"]]
            for field in event["delta"].keys() & _STREAMED_IN_PIECES:
                block[field] = string(block.get(field)) + string(event["delta"][field])
    content = [
        block | {"input": block.get("partial_json") or block.get("input")} for block in blocks.values()
    ]
    return message | {"content": content}


def content_of(event: Json) -> Content:
    piece = event.get("content_block") or event.get("delta") if "index" in event else None
    kind, text = kind_of(piece), string(nested(piece, "text"))
    thinks = kind in (*THINKING, "thinking_delta", "signature_delta")
    return Content(bool(kind) and not thinks, kind == "tool_use", text, thinks)


def join(shown: list[Json], held: list[Json], second: list[Json], gap: str) -> list[Json]:
    thinking = {event["index"] for event in second if kind_of(event.get("content_block")) in THINKING}
    begin_with(gap, (event.get("delta") for event in second), "text")
    return list(renumbered(shown, held, second, "index", thinking))


def _blocks(content: Any) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return content if isinstance(content, list) else []


def _end_of_turn(messages: list[Json], end: int) -> int:
    """Return the index after the last user or assistant message before `end`.

    A system message must stay right before the reply, so our note goes in front of it.
    """
    while end and role_of(messages[end - 1]) not in _SPEAKERS:
        end -= 1
    return end
