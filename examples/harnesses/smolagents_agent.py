"""A smolagents agent with memory. Needs `memagent[smolagents]`.

Set OPENAI_API_KEY, and OPENAI_BASE_URL and OPENAI_MODEL for another server or model.
"""

import os

from smolagents import OpenAIModel, ToolCallingAgent, tool  # type: ignore[import-untyped]

from memagent.adapters.smolagents import MemoryModel


def stock(item: str) -> int:
    """Count the units of an item in the warehouse.

    Args:
        item: The item's name.
    """
    return {"bolt": 40, "nut": 3}.get(item, 0)


model = MemoryModel(OpenAIModel(os.environ.get("OPENAI_MODEL", "gpt-5.4-mini")))
agent = ToolCallingAgent([tool(stock)], model)
print(agent.run("Check bolt, then nut, and say what to reorder. Never reorder an item with over 10 units."))
