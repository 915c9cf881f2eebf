"""A LangChain agent with memory. Needs `memagent[langchain]` and langchain-openai.

Set OPENAI_API_KEY, and OPENAI_BASE_URL and OPENAI_MODEL for another server or model.
"""

import os

from langchain.agents import create_agent

from memagent.adapters.langchain import MemoryMiddleware


def stock(item: str) -> int:
    """Count the units of an item in the warehouse."""
    return {"bolt": 40, "nut": 3}.get(item, 0)


model = f"openai:{os.environ.get('OPENAI_MODEL', 'gpt-5.4-mini')}"
agent = create_agent(model, [stock], middleware=[MemoryMiddleware()])
task = "Check bolt, then nut, and say what to reorder. Never reorder an item with over 10 units."
print(agent.invoke({"messages": [{"role": "user", "content": task}]})["messages"][-1].text)
