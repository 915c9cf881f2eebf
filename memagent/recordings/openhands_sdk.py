"""The events of OpenHands 1.x, which its Software Agent SDK writes."""

from collections.abc import Iterator
from typing import Any

from ..run import Call, Turn
from ..wire.shapes import Json, text_of
from .records import dig, failed_by
from .replies import Conversation

_KINDS = ("SystemPromptEvent", "MessageEvent", "ActionEvent", "ObservationEvent")


def is_event(event: Any) -> bool:
    return dig(event, "kind") in _KINDS


def read(events: list[Json]) -> Conversation:
    conversation = Conversation()
    response, last_id = 0, None
    for event in events:
        conversation.at(event.get("timestamp"))
        if event["kind"] == "ActionEvent":
            # The actions of one response are written together, before any of them runs.
            if not last_id or event.get("llm_response_id") != last_id:
                response, last_id = response + 1, event.get("llm_response_id")
            if event.get("source") != "user":
                conversation.add(_action(event), response)
        elif found := list(_others(event)):
            conversation.extend(found)
            last_id = last_id if found[0].source == "tool" and _errs(event) else None
    return conversation


def command_failed(exit_code: Any) -> bool | None:
    """In every version, -1 means that the command is still running."""
    return None if exit_code in (-1, "-1") else failed_by(exit_code)


def _errs(event: Json) -> bool:
    """A call that fails validation gets its error at once, between the actions of its response."""
    return bool(event["kind"] == "AgentErrorEvent")


def _action(event: Json) -> Turn:
    call = event.get("tool_call") or {}
    arguments = dig(call, "function", "arguments") or call.get("arguments") or event.get("action")
    made = Call.of(event["tool_name"], arguments, event["tool_call_id"])
    return Turn("agent", text_of(event.get("thought")), (made,))


def _others(event: Json) -> Iterator[Turn]:
    kind = event["kind"]
    if kind == "SystemPromptEvent":
        yield Turn("system", text_of([event["system_prompt"], event.get("dynamic_context")]))
    elif kind == "MessageEvent":
        message = event["llm_message"]
        text = text_of(message.get("content"))
        if message["role"] == "assistant":
            yield Turn("agent", text)
        else:
            yield Turn("user" if event["source"] == "user" else "system", text)
    elif kind == "ObservationEvent":
        seen = event["observation"]
        code = seen.get("exit_code")
        failed = bool(seen.get("is_error") or seen.get("error")) or command_failed(code)
        text = text_of(seen.get("content") or seen.get("output") or seen.get("message"))
        yield Turn("tool", text, (), event["tool_call_id"], event["tool_name"], failed)
    elif kind in ("AgentErrorEvent", "UserRejectObservation"):
        text = text_of(event.get("error") or event.get("rejection_reason"))
        yield Turn("tool", text, (), event["tool_call_id"], event["tool_name"], failed=True)
    if added := text_of(event.get("extended_content")):
        yield Turn("system", added)
