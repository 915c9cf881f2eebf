"""Read tau2-bench's results. Of a task, only what the agent was shown is read, never its criteria.

A step is an assistant message. The canned greeting, a task's initial history, and the simulated user's
messages and tool calls are no steps. The simulated user counts as the user.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ..run import Call, Tool, Turn
from ..wire.shapes import Json, nested, objects, text_of
from .recording import Recording, RunBuilder
from .tau_bench import without_signals


class Simulation(NamedTuple):
    data: Json
    info: Json | None = None
    task: Json | None = None


def runs(document: Any) -> list[Simulation] | None:
    if not isinstance(document, dict):
        return None
    if isinstance(document.get("simulations"), list):
        tasks = {task.get("id"): task for task in objects(document.get("tasks"))}
        info = document.get("info")
        return [Simulation(run, info, tasks.get(nested(run, "task_id"))) for run in document["simulations"]]
    return (
        [Simulation(document)] if {"task_id", "termination_reason", "messages"} <= document.keys() else None
    )


def read(run: Simulation, name: str) -> Recording:
    builder = RunBuilder()
    messages = builder.known(run.data["messages"] or [], ("system", "user", "assistant", "tool"))
    if not messages and run.data.get("ticks"):
        raise ValueError("a voice simulation has ticks in place of messages, and cannot be replayed")
    policy = run.data.get("policy") or nested(run.info, "environment_info", "policy")
    given = [Turn("system", policy)] if policy else []
    if "solo" in str(nested(run.info, "agent_info", "implementation")) and (
        ticket := nested(run.task, "ticket")
    ):
        given.append(Turn("user", ticket))
    canned = len(nested(run.task, "initial_state", "message_history") or ())
    if not canned and messages and _is_greeting(messages[0]):
        canned = 1
    given += _turns(messages[:canned])
    for message in messages[canned:]:
        builder.set_time(message.get("timestamp"))
        builder.extend(_turns([message]))
    offered = nested(run.info, "environment_info", "tool_defs") or {}
    tools = tuple(Tool(tool, text_of(nested(offered, tool, "doc"))) for tool in offered)
    return builder.recording(name, "tau2-bench", given=given, tools=tools)


def _is_greeting(message: Json) -> bool:
    return message["role"] == "assistant" and not any(map(message.get, ("usage", "raw_data", "tool_calls")))


def _turns(messages: list[Json]) -> Iterator[Turn]:
    """Yield what the agent saw. The user's own tool calls, on the user's phone, are hidden from it."""
    for message in messages:
        role, text = message["role"], text_of(message.get("content"))
        if role == "assistant":
            yield Turn("agent", text, tuple(map(_call, message.get("tool_calls") or ())))
        elif role == "tool":
            for result in message.get("tool_messages") or [message]:
                if result.get("requestor") != "user":
                    content, call_id = text_of(result.get("content")), result.get("id") or ""
                    yield Turn("tool", content, call_id=call_id, failed=bool(result.get("error")) or None)
        elif role == "system":
            yield Turn("system", text)
        elif not message.get("tool_calls"):
            yield without_signals(Turn("user", text))


def _call(call: Json) -> Call:
    return Call.of(call["name"], call.get("arguments"), call.get("id") or "")
