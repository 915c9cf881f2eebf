"""Harbor's Agent Trajectory Interchange Format."""

from collections.abc import Iterator
from typing import Any

from ..run import Call, Turn
from ..wire.shapes import Json, json_text, text_of
from .recording import Recording


def matches(document: Any) -> bool:
    return isinstance(document, dict) and str(document.get("schema_version")).startswith("ATIF")


def read(document: Json, name: str) -> Recording:
    steps = (step for step in document["steps"] if not (step.get("extra") or {}).get("is_sidechain"))
    return Recording.of(name, "atif", (turn for step in steps for turn in _turns(step)), "user")


def _turns(step: Json) -> Iterator[Turn]:
    if step["source"] not in ("system", "user", "agent"):
        raise ValueError(f"unknown source {step['source']!r}")
    calls = tuple(
        Call(call["function_name"], json_text(call.get("arguments")), call.get("tool_call_id") or "")
        for call in step.get("tool_calls") or ()
    )
    yield Turn(step["source"], text_of(step.get("message")), calls)
    failed = (step.get("extra") or {}).get("tool_result_is_error") or None
    for result in (step.get("observation") or {}).get("results") or ():
        call_id = result.get("source_call_id") or ""
        yield Turn("tool", text_of(result.get("content")), call_id=call_id, failed=failed)
