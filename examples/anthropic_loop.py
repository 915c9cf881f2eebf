"""An ordinary tool-using loop on the anthropic SDK. One line gives it a memory agent."""

from typing import Any

from anthropic import Anthropic
from workshop import PARAMETERS, SHELL, SYSTEM, Workshop

import memagent

TOOLS: Any = [{"name": "shell", "description": SHELL, "input_schema": PARAMETERS}]


@memagent.with_memory
def solve(client: Anthropic, model: str, task: str) -> str:
    workshop = Workshop()
    messages: list[Any] = [{"role": "user", "content": task}]
    for _ in range(15):
        reply = client.messages.create(
            model=model, system=SYSTEM, messages=messages, tools=TOOLS, max_tokens=2048
        )
        messages.append({"role": "assistant", "content": reply.content})
        results = [
            {"type": "tool_result", "tool_use_id": b.id, "content": workshop.shell(str(b.input["command"]))}
            for b in reply.content
            if b.type == "tool_use"
        ]
        if not results:
            return "".join(block.text for block in reply.content if block.type == "text")
        messages.append({"role": "user", "content": results})
    return "I ran out of steps."
