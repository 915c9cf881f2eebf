"""An ordinary tool-using loop on the openai SDK. One line gives it a memory agent."""

import json
from typing import Any

from openai import OpenAI
from workshop import PARAMETERS, SHELL, SYSTEM, Workshop

import memagent

TOOLS: Any = [
    {"type": "function", "function": {"name": "shell", "description": SHELL, "parameters": PARAMETERS}}
]


@memagent.with_memory
def solve(client: OpenAI, model: str, task: str) -> str:
    workshop = Workshop()
    messages: list[Any] = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": task}]
    for _ in range(15):
        reply = client.chat.completions.create(model=model, messages=messages, tools=TOOLS).choices[0].message
        messages.append(reply)
        if not reply.tool_calls:
            return reply.content or ""
        for call in reply.tool_calls:
            assert call.type == "function"
            output = workshop.shell(json.loads(call.function.arguments)["command"])
            messages.append({"role": "tool", "tool_call_id": call.id, "content": output})
    return "I ran out of steps."
