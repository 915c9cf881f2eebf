"""One step of an ordinary loop on each SDK."""

from typing import Any

from .upstream import OUTPUT, TOOLS


def opening() -> list[Any]:
    return [{"role": "user", "content": "Build the parser. Never touch tests/."}]


def chat_step(client: Any, messages: list[Any]) -> None:
    reply = client.chat.completions.create(model="m", messages=messages, tools=TOOLS).choices[0].message
    chat_append(messages, reply.model_dump(exclude_none=True))


def chat_append(messages: list[Any], reply: dict[str, Any]) -> None:
    messages += [reply, {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": OUTPUT}]


def messages_step(client: Any, messages: list[Any]) -> None:
    tools = [{"name": "shell", "input_schema": {"type": "object"}}]
    (call,) = client.messages.create(model="m", messages=messages, tools=tools, max_tokens=100).content
    messages.append({"role": "assistant", "content": [call.model_dump(exclude_none=True)]})
    messages.append(
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call.id, "content": OUTPUT}]}
    )
