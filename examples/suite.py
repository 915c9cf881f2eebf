"""Your own agent and tasks: memagent ablate --suite examples/suite.py --model openai:NAME --out results"""

import os

from openai import OpenAI

from memagent.evaluation import Task


def agent(turns: list[str]) -> str:
    """A chat that keeps only its last three messages."""
    client, messages = OpenAI(), []
    for turn in turns:
        messages.append({"role": "user", "content": turn})
        reply = client.chat.completions.create(model=os.environ["AGENT_MODEL"], messages=messages[-3:])  # type: ignore[arg-type]
        messages.append({"role": "assistant", "content": reply.choices[0].message.content or ""})
    return messages[-1]["content"]


def task(name: str) -> Task:
    turns = [f"Always call me {name}.", "What is 2 + 2?", "And 3 + 3?", "Say goodbye to me."]
    return Task(
        name, turns, check=lambda answer: name in answer, fact=f"call me {name}", family="requirement"
    )


tasks = [task(name) for name in ("Ada", "Grace", "Edsger")]
