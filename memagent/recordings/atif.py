"""Read Harbor's `trajectory.json`, which is in the Agent Trajectory Interchange Format (ATIF).

A step is an agent step, joined with the later pieces into which older converters split a response.
Sidechains, sub-agents' trajectories, copied context and steps whose `llm_call_count` is 0 are no steps.
"""

import re
from collections.abc import Iterator
from typing import Any

from ..run import Call, Turn
from ..wire.shapes import Json, nested, text_of
from . import claude_code, codex
from .recording import Recording, RunBuilder
from .records import failed_by, tools_of

# Harbor's converters file the text that these harnesses inject as the user's, so it is sorted out again.
_USER_MESSAGE = {"claude-code": claude_code.user_message, "codex": codex.user_message}
_FAILURE_MARK = "[error] tool reported failure"
# Harbor appends its own record to a Claude Code result, which repeats the tool's output.
_RECORD = re.compile(
    r"(?:\A|\n\n)\[(?:stdout\]\n|stderr\]\n|exit_code\] |interrupted\] |is_image\] |metadata\] \{)"
)


def runs(document: Any) -> list[Json] | None:
    if not str(nested(document, "schema_version")).startswith("ATIF"):
        return None
    return [] if "-summarization-" in str(nested(document, "agent", "name")) else [document]


def read(run: Json, name: str) -> Recording:
    harness = nested(run, "agent", "name") or ""
    given: list[Turn] = []
    builder = RunBuilder()
    parts: list[Json] = []  # the pieces of the latest response
    previous: Json = {}
    for step in builder.known(run["steps"], ("system", "user", "agent"), key="source"):
        if nested(step, "extra", "is_sidechain"):
            continue
        builder.set_time(step.get("timestamp"))
        if step.get("is_copied_context"):
            if not parts:  # context that is copied after the first response only repeats this file's steps
                given += [*_said(step, harness), *_results(step, harness)]
        elif step["source"] == "agent" and _by_model(step):
            if not (parts and _continues(step, parts, previous, harness)):
                parts = []
            parts.append(step)
            builder.add(_reply(step), id(parts[0]))
            builder.extend(_results(step, harness))
        elif not (parts and _is_handoff(step, previous)):
            builder.extend([*_said(step, harness), *_results(step, harness)])
        previous = step
    if given and harness.startswith("terminus"):
        # A continuation copies the raw chat, where terminal output and the handoff are user messages.
        task = next((turn for turn in given if turn.source == "user"), None)
        given, builder.turns = (
            [t._replace(source="unknown") if t.source == "user" and t is not task else t for t in turns]
            for turns in (given, builder.turns)
        )
    tools = tools_of(nested(run, "agent", "tool_definitions"))
    return builder.recording(name, "atif", given=given, tools=tools)


def _by_model(step: Json) -> bool:
    return step.get("llm_call_count") != 0 and step.get("model_name") != "<synthetic>"


def _continues(step: Json, parts: list[Json], previous: Json, harness: str) -> bool:
    """Say whether a step is one more piece of the response in `parts`, as older converters wrote them."""
    if response := nested(step, "extra", "api_call_id"):
        return bool(response == nested(parts[0], "extra", "api_call_id"))
    if step.get("llm_call_count"):
        return False
    if harness == "claude-code":
        # The usage is on the first piece alone or, in the oldest logs, repeated on each.
        if not step.get("metrics"):
            return bool(parts[0].get("metrics"))
        tokens = nested(step, "metrics", "prompt_tokens")
        return bool(tokens) and tokens == nested(parts[0], "metrics", "prompt_tokens")
    if previous is not parts[-1] or previous.get("observation"):
        return False
    if harness == "codex":
        return bool(step.get("tool_calls")) and not previous.get("tool_calls")
    # For OpenHands, an action and its observation were written as two steps with the same call.
    return harness == "openhands" and bool(step.get("tool_calls")) and _calls(step) == _calls(previous)


def _is_handoff(step: Json, previous: Json) -> bool:
    """Say whether a model wrote this prompt, because it follows Terminus's summary of the history."""
    results = nested(previous, "observation", "results") or ()
    summarised = previous.get("source") == "system" and any(r.get("subagent_trajectory_ref") for r in results)
    return step["source"] == "user" and summarised


def _calls(step: Json) -> tuple[Call, ...]:
    return tuple(
        Call.of(call["function_name"], call.get("arguments"), call.get("tool_call_id") or "")
        for call in step.get("tool_calls") or ()
    )


def _reply(step: Json) -> Turn:
    text, calls = text_of(step.get("message")), _calls(step)
    filler = any(text == f"Executed {call.name} {call.id}" for call in calls)  # the converter wrote this text
    return Turn("agent", "" if filler else text, calls)


def _said(step: Json, harness: str) -> Iterator[Turn]:
    text = text_of(step.get("message"))
    if step["source"] == "agent":
        if step.get("is_copied_context"):
            yield _reply(step)
        return
    spoken = _USER_MESSAGE.get(harness) if step["source"] == "user" else None
    turn = spoken(text) if spoken else Turn(step["source"], text)
    if turn.text:
        yield turn


def _results(step: Json, harness: str) -> Iterator[Turn]:
    names = {call.id: call.name for call in _calls(step)}
    for result in nested(step, "observation", "results") or ():
        if result.get("content") is None and result.get("subagent_trajectory_ref"):
            continue
        call_id = result.get("source_call_id") or ""
        flagged = any(nested(part, "extra", "tool_result_is_error") for part in (result, step))
        text = text_of(result.get("content"))
        if text.rstrip().endswith(_FAILURE_MARK):
            flagged, text = True, text.rstrip().removesuffix(_FAILURE_MARK).rstrip()
        if harness == "claude-code" and flagged:
            text = _RECORD.split(text, maxsplit=1)[0] or text
        failed = flagged or failed_by(nested(step, "extra", "tool_metadata", "exit_code"))
        turn = Turn("tool", text, (), call_id, names.get(call_id, ""), failed)
        yield from claude_code.split_result(turn, turn.tool) if harness == "claude-code" else [turn]
