"""An OpenAI Agents SDK agent with memory. Needs `memagent[openai-agents]`.

Set OPENAI_API_KEY, and OPENAI_BASE_URL and OPENAI_MODEL for another server or model.
"""

import os

from agents import Agent, RunConfig, Runner, function_tool

from memagent.adapters.openai_agents import MemoryFilter


@function_tool
def stock(item: str) -> int:
    """Count the units of an item in the warehouse."""
    return {"bolt": 40, "nut": 3}.get(item, 0)


model = os.environ.get("OPENAI_MODEL", "gpt-5.4-mini")
agent = Agent("buyer", model=model, tools=[stock])
memory = MemoryFilter(model=f"openai:{model}", base_url=os.environ.get("OPENAI_BASE_URL"))
config = RunConfig(call_model_input_filter=memory, tracing_disabled=True)
task = "Check bolt, then nut, and say what to reorder. Never reorder an item with over 10 units."
print(Runner.run_sync(agent, task, run_config=config, hooks=memory).final_output)
