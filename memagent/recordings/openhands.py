"""Read OpenHands's events, those of 0.x and those that its SDK writes since 1.0.

A step is the actions that share one response of the model. The system action, recall, condensation and a
delegate's events are no steps. Microagents' text and an evaluation's "Please continue" are the system's.
"""

from collections.abc import Iterator
from typing import Any

from ..run import Call, Source, Turn
from ..wire.shapes import Json, nested, objects, text_of
from .recording import Recording, RunBuilder
from .records import failed_by, tools_of

# These actions are the model's. Any other action is the model's only if it names its tool call.
_ACTIONS = {"message", "run", "run_ipython", "read", "write", "edit", "browse", "browse_interactive", "think"}
_ACTIONS |= {"call_tool_mcp", "delegate", "finish", "reject", "task_tracking", "add_task", "modify_task"}
_ACTIONS |= {"condensation_request", "push", "kill", "summarize"}
_RESULTS = (_ACTIONS - {"message"}) | {"error", "user_rejected", "success", "mcp", "download"}
_BOOKKEEPING = {"thought", "blocking", "hidden", "confirmation_state", "is_confirmed", "keep_prompt"}
_NUDGE = "Please continue working on the task on whatever approach"  # an evaluation's canned answer
_SDK_KINDS = ("SystemPromptEvent", "MessageEvent", "ActionEvent", "ObservationEvent")


def runs(document: Any) -> list[list[Any]] | None:
    for found in (document, *(nested(document, key) for key in ("history", "trajectory", "events", "items"))):
        if isinstance(found, list):
            # Up to 0.11, an evaluation's history is a list of [action, observation].
            pairs = all(isinstance(item, list) and len(item) == 2 for item in found)
            events = [event for pair in found for event in pair] if pairs else found
            if any(_is_event(event) or _is_sdk_event(event) for event in objects(events)):
                return [events]
    crashed = isinstance(document, dict) and {"instance_id", "test_result", "history"} <= document.keys()
    return [[]] if crashed and not document["history"] else None


def _is_event(event: Json) -> bool:
    return event.get("action") in (*_ACTIONS, "system") and isinstance(event.get("args"), dict)


def read(run: list[Json], name: str) -> Recording:
    builder = _read_sdk_events(run) if any(map(_is_sdk_event, run)) else _read_events(run)
    builder.turns = [
        t._replace(source="system") if t.source == "user" and t.text.startswith(_NUDGE) else t
        for t in builder.turns
    ]
    prompts = (e for e in run if e.get("action") == "system" or e.get("kind") == "SystemPromptEvent")
    offered = next((event.get("tools") or nested(event, "args", "tools") for event in prompts), None)
    return builder.recording(name, "openhands", tools=tools_of(offered))


def _read_events(events: list[Json]) -> RunBuilder:
    builder = RunBuilder()
    by_user: set[Any] = set()
    response, last_id, calls_left = 0, None, 0
    for event in builder.known(_without_delegates(events), ("agent", "user", "environment", None), "source"):
        action, observation = event.get("action"), event.get("observation")
        is_of_a_call = bool(event.get("tool_call_metadata"))
        builder.set_time(event.get("timestamp"))
        if not action:
            if observation == "recall":
                builder.extend(_recalled(event))
            elif (observation in _RESULTS or is_of_a_call) and event.get("cause", -1) not in by_user:
                awaited = bool(builder.turns) and builder.turns[-1].source == "agent"
                builder.add(_result(event, awaited))
        elif action == "system":
            builder.add(Turn("system", text_of(event["args"]["content"])))
        elif event.get("source") in ("user", "environment"):
            if action == "message":
                speaker: Source = "user" if event["source"] == "user" else "system"
                builder.add(Turn(speaker, text_of(event["args"]["content"])))
            elif "id" in event:
                by_user.add(event["id"])  # a command typed by the user, or run as set-up
        elif action in _ACTIONS or is_of_a_call:
            # The id alone is not enough: some servers give every response the same one.
            response_id = nested(event, "tool_call_metadata", "model_response", "id")
            if not (response_id and response_id == last_id and calls_left > 0):
                response, last_id = response + 1, response_id
                calls_left = int(
                    nested(event, "tool_call_metadata", "total_calls_in_response") or len(events)
                )
            calls_left -= 1
            builder.add(_reply(event), response)
    return builder


def _without_delegates(events: list[Json]) -> Iterator[Json]:
    """Leave out a delegate's events, which lie between the action and the observation `delegate`."""
    depth = 0
    for event in events:
        if event.get("observation") == "delegate":
            depth = max(depth - 1, 0)
        if not depth:
            yield event
        if event.get("action") == "delegate":
            depth += 1


def _reply(event: Json) -> Turn:
    args = event.get("args") or {}
    if event["action"] == "message":
        return Turn("agent", text_of(args["content"]))
    metadata = event.get("tool_call_metadata") or {}
    call_id = metadata.get("tool_call_id") or ""
    # Prefer the call as the model wrote it to the action that OpenHands made of it.
    for choice in nested(metadata, "model_response", "choices") or ():
        for call in nested(choice, "message", "tool_calls") or ():
            if call.get("id") == call_id:
                made = Call.of(call["function"]["name"], call["function"]["arguments"], call_id)
                return Turn("agent", text_of(choice["message"].get("content")), (made,))
    arguments = {key: value for key, value in args.items() if value and key not in _BOOKKEEPING}
    made = Call.of(metadata.get("function_name") or event["action"], arguments, call_id)
    return Turn("agent", text_of(args.get("thought")), (made,))


def _result(event: Json, awaited: bool) -> Turn:
    extras, text = event.get("extras") or {}, text_of(event.get("content"))
    call_id = nested(event, "tool_call_metadata", "tool_call_id") or ""
    if event["observation"] == "error" and not (awaited or call_id):
        return Turn("system", text)  # an error of the controller, which no action caused
    if event["observation"] in ("error", "user_rejected") or extras.get("error") is True:
        return Turn(
            "tool", text or text_of(extras.get("last_browser_action_error")), (), call_id, failed=True
        )
    code = extras.get("exit_code", nested(extras, "metadata", "exit_code"))
    text = (text or text_of(extras.get("outputs") or None)) + (nested(extras, "metadata", "suffix") or "")
    return Turn("tool", text, (), call_id, failed=_command_failed(code))


def _recalled(event: Json) -> Iterator[Turn]:
    extras = event.get("extras") or {}
    texts = [extras.get("repo_instructions"), extras.get("conversation_instructions")]
    texts += [agent.get("content") for agent in extras.get("microagent_knowledge") or ()]
    return (Turn("system", text) for text in texts if text)


def _is_sdk_event(event: Any) -> bool:
    return nested(event, "kind") in _SDK_KINDS


def _read_sdk_events(events: list[Json]) -> RunBuilder:
    builder = RunBuilder()
    response, last_id = 0, None
    for event in events:
        builder.set_time(event.get("timestamp"))
        if event.get("kind") == "ActionEvent":
            # The actions of one response are written together, before any of them runs.
            if not last_id or event.get("llm_response_id") != last_id:
                response, last_id = response + 1, event.get("llm_response_id")
            if event.get("source") != "user":
                builder.add(_sdk_reply(event), response)
        elif found := list(_sdk_turns(event)):
            builder.extend(found)
            # A call that fails validation gets its error at once, between the actions of its response.
            last_id = last_id if event["kind"] == "AgentErrorEvent" else None
    return builder


def _command_failed(exit_code: Any) -> bool | None:
    """Say whether a command failed, or return None for the exit code -1, which means that it still runs."""
    return None if exit_code in (-1, "-1") else failed_by(exit_code)


def _sdk_reply(event: Json) -> Turn:
    call = event.get("tool_call") or {}
    arguments = nested(call, "function", "arguments") or call.get("arguments") or event.get("action")
    made = Call.of(event["tool_name"], arguments, event["tool_call_id"])
    return Turn("agent", text_of(event.get("thought")), (made,))


def _sdk_turns(event: Json) -> Iterator[Turn]:
    kind = event.get("kind")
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
        failed = bool(seen.get("is_error") or seen.get("error")) or _command_failed(code)
        text = text_of(seen.get("content") or seen.get("output") or seen.get("message"))
        yield Turn("tool", text, (), event["tool_call_id"], event["tool_name"], failed)
    elif kind in ("AgentErrorEvent", "UserRejectObservation"):
        text = text_of(event.get("error") or event.get("rejection_reason"))
        yield Turn("tool", text, (), event["tool_call_id"], event["tool_name"], failed=True)
    if added := text_of(event.get("extended_content")):
        yield Turn("system", added)
