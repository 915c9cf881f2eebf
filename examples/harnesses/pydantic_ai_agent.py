"""A Pydantic AI agent with memory. Needs `memagent[pydantic-ai]`.

Set OPENAI_API_KEY, and OPENAI_BASE_URL and OPENAI_MODEL for another server or model.
"""

import os

from pydantic_ai import Agent

from memagent.adapters.pydantic_ai import MemoryCapability


def stock(item: str) -> int:
    """Count the units of an item in the warehouse."""
    return {"bolt": 40, "nut": 3}.get(item, 0)


model = f"openai-chat:{os.environ.get('OPENAI_MODEL', 'gpt-5.4-mini')}"
agent = Agent(model, tools=[stock], capabilities=[MemoryCapability()])
task = "Check bolt, then nut, and say what to reorder. Never reorder an item with over 10 units."
print(agent.run_sync(task).output)
