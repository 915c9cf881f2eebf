"""Prompt tokens that the local model's server really evaluates. The answers are scripted."""

import os
import secrets
from collections.abc import Iterator

from openai import OpenAI

from memagent.memory.agent import Question
from memagent.memory.tools import ToolCall
from memagent.models.openai import ChatApi
from memagent.recordings import Recording
from memagent.replay import replay
from memagent.run import Call, Turn, split
from memagent.settings import Settings
from memagent.sidecar import Sidecar
from memagent.wire.shapes import Json

from .figures import Figure, Unavailable
from .scripted import Scripted

STEPS = 20  # enough for one rebuild of the window


def measure() -> Iterator[Figure]:
    if not (url := os.environ.get("MEMAGENT_TEST_LOCAL_URL")):
        raise Unavailable("start the local model and set MEMAGENT_TEST_LOCAL_URL; see docs/evaluation.md")
    client = OpenAI(base_url=url, api_key="none", timeout=3600)
    ours, paper = (_evaluated(client, preset) for preset in ("standard", "paper"))
    yield Figure(
        "evaluated by the local server, standard", ours, paper, "tokens", 1 / 4, note=f"{STEPS} short steps"
    )


def _evaluated(client: OpenAI, preset: str) -> int:
    counts, cold = [], secrets.token_hex(4)

    def evaluate(body: Json) -> None:
        system, user = body["messages"]
        messages = [system | {"content": f"{cold}\n{system['content']}"}, user]  # nothing cached from before
        answer = client.post("/chat/completions", body={"messages": messages, "max_tokens": 1}, cast_to=dict)
        counts.append(answer["timings"]["prompt_n"])

    turns = [Turn("user", "Build all parts of the parser. Never touch tests/.")]
    for number in range(STEPS):
        turns.append(Turn("agent", "", (Call.of("shell", f"make part{number}"),)))
        turns.append(Turn("tool", f"compiled part{number}.c\nlinked part{number}.o into libparser.a"))
    model = Scripted(_save_every_fifth, evaluate, ChatApi())
    sidecar = Sidecar.of(Settings.load(model=model, preset=preset, store=":memory:"), live=False)
    assert not any(
        review.fault for review in replay(sidecar, Recording("", "", *split(turns), "user")).reviews
    )
    return sum(counts)


def _save_every_fifth(question: Question) -> list[ToolCall]:
    step = question.evidence.steps
    line = question.evidence.run.turns(step)[-1].text.splitlines()[0]
    return (
        []
        if step % 5
        else [ToolCall("memory_save_knowledge", {"key": f"fact-{step}", "content": line, "quote": line})]
    )
