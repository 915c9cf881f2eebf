"""Read and change the requests and replies of OpenAI's Responses."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import takewhile
from typing import Any

from ..run import Call, Request, Turn
from . import codex
from .events import SSE, Content, begin_with, renumbered
from .shapes import (
    Json,
    Reply,
    compaction,
    gpt_version,
    kind_of,
    nested,
    objects,
    openai_usage,
    role_of,
    string,
    text_of,
    tools_of,
    with_text,
)

STREAM = SSE
HISTORY = "input"
_NOT_HOSTED = {"message", "reasoning", "function_call", "custom_tool_call"}
_NOT_HOSTED |= {"computer_call", "local_shell_call", "shell_call", "apply_patch_call"}
_TAKE_TEXT = ("function_call_output", "custom_tool_call_output")
_ARGUMENTS = ("arguments", "input", "action", "operation", "code", "queries")
_HOSTED_RESULTS = ("error", "output", "outputs", "results")
_INDEX, _ITEM_DONE = "output_index", "response.output_item.done"
_ONE_RESPONSE = re.compile(r"/responses/[^/]+$")


def serves(method: str, path: str) -> bool:
    if method == "GET":
        return bool(_ONE_RESPONSE.search(path))
    return method == "POST" and path.endswith(("/responses", "/responses/compact"))


def recognises(body: Any) -> bool:
    if isinstance(nested(body, "prompt"), dict):  # A stored prompt names the model itself.
        return True
    has_input = isinstance(nested(body, "input"), str | list) or nested(body, "previous_response_id")
    return isinstance(nested(body, "model"), str) and bool(has_input or body.get("conversation"))


def read(body: Json) -> Request:
    items = _items(body)
    system = [Turn("system", text_of(body["instructions"]))] if body.get("instructions") else []
    # Tools also come as items: Codex's own, an MCP server's, and those that a search has found.
    tools = tools_of(body.get("tools")) + tools_of([item for item in items if nested(item, "tools")])
    return Request(
        [*system, *turns_of(items, compactions=True)],
        bool(tools),
        follows=string(body.get("previous_response_id")) or _conversation(body),
        signs="claude" in string(body.get("model")).lower(),
        has_effects=bool(body.get("background")),
        tools=tools,
    )


def conclude(request: Request, body: Json, path: str) -> Request:
    last = next(reversed(_items(body)), None)
    compacts = path.endswith("/compact") or kind_of(last) == "compaction_trigger"
    a_program_waits = kind_of(nested(last, "caller")) == "program"
    changeable = last is not None and not (compacts or a_program_waits)
    return codex.reread(replace(request, compacts=compacts, changeable=changeable), body)


def turns_of(items: Iterable[Json], *, compactions: bool = False) -> list[Turn]:
    """Turn items into turns.

    The items of one response are joined into one turn, followed by its hosted tools' results.
    """
    turns: list[Turn] = []
    reply: int | None = None  # the index of the reply that further items would belong to
    for position, item in enumerate(items):
        if kind_of(item) == "compaction" and compactions:
            turns.append(compaction(string(item.get("encrypted_content")), position=position))
            reply = None
        elif not (turn := _turn(item, position)):
            continue
        elif turn.source != "agent":
            turns.append(turn)
            reply = None
        else:
            if reply is None:
                reply = len(turns)
                turns.append(turn)
            else:
                turns[reply] = _joined(turns[reply], turn)
            turns += _hosted_result(item, turn)
    return turns


def _joined(first: Turn, second: Turn) -> Turn:
    text, signature = "\n".join(filter(None, [first.text, second.text])), first.signature or second.signature
    return first._replace(text=text, calls=first.calls + second.calls, signature=signature)


def _turn(item: Json, position: int) -> Turn | None:
    kind, role = kind_of(item) or "message", role_of(item)
    if kind == "message" and role:
        text = text_of(item.get("content"))
        if role == "assistant":
            return Turn("agent", text, position=position)
        return Turn("user" if role == "user" else "system", text, position=position)
    if kind.endswith("_output"):
        failed = item.get("status") == "failed"
        text = text_of(item.get("output", item.get("result"))) or "failed" * failed
        return Turn("tool", text, call_id=string(item.get("call_id")), failed=failed or None)
    if kind.endswith("_call") or kind == "program":
        arguments = next((item[name] for name in _ARGUMENTS if name in item), "")
        name = string(item.get("name")) or kind.removesuffix("_call")
        call = Call.of(name, arguments, string(item.get("call_id") or item.get("id")))
        return Turn("agent", "", (call,), position=position)
    if kind in ("reasoning", "item_reference"):
        return Turn("agent", "", signature=_signature(item), position=position)
    return None


def _hosted_result(item: Json, turn: Turn) -> Iterator[Turn]:
    if turn.calls and (said := text_of([item.get(name) for name in _HOSTED_RESULTS])):
        failed = bool(item.get("error")) or item.get("status") == "failed"
        yield Turn("tool", said, call_id=turn.calls[0].id, failed=failed or None)


def _signature(item: Json) -> str:
    """Return the signature of Claude's thinking in an item from OpenRouter or LiteLLM, or "".

    OpenAI's own reasoning is not bound to the history, so it needs no pin.
    """
    packed = string(item.get("encrypted_content"))
    return string(item.get("signature")) or (packed if packed.startswith('[{"') else "")


def prefers_inside(body: Json) -> bool:
    """Say whether a note must go inside the last tool result.

    Before GPT-5.6, a user message begins a turn, and the model sees no reasoning from earlier turns.
    """
    items, context = _items(body), nested(body, "reasoning", "context")
    if not items or kind_of(items[-1]) not in _TAKE_TEXT or context == "all_turns":
        return False
    if context != "current_turn" and gpt_version(string(body.get("model"))) >= (5, 6):
        return False
    this_turn = takewhile(lambda item: role_of(item) != "user", reversed(items))
    unseen = body.get("reasoning") and (body.get("previous_response_id") or body.get("conversation"))
    return bool(unseen) or any(kind_of(item) == "reasoning" for item in this_turn)


def place(body: Json, note: str, *, inside: bool, before: int | None = None, path: str = "") -> Json:
    items = list(_items(body))
    end = len(items) if before is None else before
    last = items[end - 1]
    field = "content" if role_of(last) == "user" else "output"
    if inside and (field == "content" or kind_of(last) in _TAKE_TEXT):
        items[end - 1] = last | {field: with_text(last.get(field), note, "input_text")}
    else:
        items.insert(end, {"role": "user", "content": note})
    return body | {"input": items}


def without_thinking(body: Json, position: int) -> Json:
    items = _items(body)
    own = list(takewhile(lambda item: role_of(item) != "user", items[position:]))
    kept = [item for item in own if kind_of(item) != "reasoning"]
    return body | {"input": [*items[:position], *kept, *items[position + len(own) :]]}


def reply(response: Json) -> Reply:
    output = objects(response["output"])
    turns = turns_of(output, compactions=True)
    return Reply(
        [turn for turn in turns if turn.source == "agent"][-1:] or [Turn("agent", "")],
        ids=(string(response.get("id")), _conversation(response)),
        hosted=any(map(_is_hosted, output)),
        model=string(response.get("model")),
        usage=openai_usage(response, "input_tokens", "output_tokens"),
        results=tuple(turn for turn in turns if turn.source == "tool"),
        queued=response.get("status") in ("queued", "in_progress"),
    )


def _is_hosted(item: Json) -> bool:
    return kind_of(item) not in _NOT_HOSTED and item.get("execution") != "client"


def completes(event: Json) -> bool:
    """Say whether this event ends a reply.

    The first event of a background response counts too, since the agent may leave that stream at once and
    fetch the reply later.
    """
    queued = kind_of(event) == "response.created" and nested(event, "response", "background")
    return bool(queued) or kind_of(event) in ("response.completed", "response.incomplete")


def assemble(events: list[Json]) -> Json:
    response: Json = next(filter(completes, reversed(events)))["response"]
    done = [event["item"] for event in events if kind_of(event) == _ITEM_DONE]
    return response | {"output": response.get("output") or done}


def content_of(event: Json) -> Content:
    """Say what one event of a stream holds.

    All reasoning counts as signed, because OpenAI refuses a history in which a reasoning item lacks the item
    that followed it.
    """
    items = objects([event.get("item")]) + objects(nested(event, "response", "output"))
    reasons = any("reasoning" in kind_of(part) for part in (event, event.get("item"), event.get("part")))
    calls = any(kind_of(item).endswith("_call") and not _is_hosted(item) for item in items)
    text = string(event.get("delta")) if kind_of(event) == "response.output_text.delta" else ""
    return Content(not reasons and (_INDEX in event or bool(text)), calls, text, reasons)


def join(shown: list[Json], held: list[Json], second: list[Json], gap: str) -> list[Json]:
    taken = {nested(event, "item", "id") for event in shown} - {None}
    for event in second:  # some servers give the same ids to the items of every response
        for holder in objects([event.get("item")]) + objects(nested(event, "response", "output")):
            if holder.get("id") in taken:
                holder["id"] += "2"
        if event.get("item_id") in taken:
            event["item_id"] += "2"
    joined, first = spliced(shown, held, second, gap, _signature), assemble(shown + held)
    for response in objects([event.get("response") for event in joined]):
        response.update({name: first[name] for name in ("id", "created_at") if name in first})
    return joined


def spliced(
    shown: list[Json], held: list[Json], second: list[Json], gap: str, signature: Callable[[Json], str]
) -> list[Json]:
    """Join two streams as `join` does, but leave each id as it is.

    `signature` returns the signature of Claude's thinking in an item.
    """
    _begin_with(gap, second)
    drafted, output = assemble(shown + held)["output"], assemble(second)["output"]
    done = {event.get(_INDEX): event["item"] for event in shown + held if kind_of(event) == _ITEM_DONE}
    begun = sorted({event[_INDEX] for event in shown if _INDEX in event})
    kept = [drafted[index] if index < len(drafted) else done[index] for index in begun]
    signed = {index for index, item in enumerate(output) if signature(item)}
    kept += [item for index, item in enumerate(output) if index not in signed]
    joined = list(renumbered(shown, held, second, _INDEX, signed))
    for number, event in enumerate(joined, shown[-1].get("sequence_number", len(shown) - 1) + 1):
        event["sequence_number"] = number
        if completes(event):
            event["response"] = event["response"] | {"output": kept}
    return joined


def _begin_with(gap: str, events: list[Json]) -> None:
    """Put `gap` before the first text of a stream, in every place where the stream gives that text.

    It comes in pieces, and again at the end of its part, its item and its response.
    """
    begin_with(gap, (e for e in events if kind_of(e) == "response.output_text.delta"), "delta")
    begin_with(gap, (e for e in events if kind_of(e) == "response.output_text.done"), "text")
    parts = objects([e.get("part") for e in events if kind_of(e) == "response.content_part.done"])
    done = [event["item"] for event in events if kind_of(event) == _ITEM_DONE]
    for items in ([{"content": parts}], done, objects(nested(events[-1], "response", "output"))):
        parts = [part for item in items for part in objects(item.get("content"))]
        begin_with(gap, (part for part in parts if kind_of(part) == "output_text"), "text")


def _items(body: Json) -> list[Json]:
    items = body.get("input") or []
    return [{"role": "user", "content": items}] if isinstance(items, str) else items


def _conversation(body: Json) -> str:
    return string(nested(body, "conversation", "id") or body.get("conversation"))
