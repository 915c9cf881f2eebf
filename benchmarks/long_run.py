"""A run of 10,000 steps against one of 1,000, reviewed at every step, with a bank that keeps growing."""

import gc
import json
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from types import FunctionType, ModuleType

from memagent.memory.agent import Question
from memagent.memory.tools import ToolCall
from memagent.run import Call, Step, Turn
from memagent.settings import Settings
from memagent.sidecar import Sidecar

from .figures import Figure
from .scripted import Scripted

NOISE = 1.05  # between two equal runs


def measure() -> Iterator[Figure]:
    _run(50)
    before, long, after = _run(1000), _run(10_000), _run(1000)
    rows = [("largest prompt", "chars"), ("our time a step", "ms"), ("memory a step", "bytes")]
    for (what, unit), ours, *short in zip(rows, long, before, after, strict=True):
        yield Figure(f"10,000 steps: {what}", ours, sum(short) / 2, unit, NOISE, note="against 1,000 steps")


def _save_every_fifth(question: Question) -> list[ToolCall]:
    step = question.evidence.steps
    line = question.evidence.run.turns(step)[-1].text.splitlines()[0]
    arguments = {"key": f"fact-{step:05}", "content": f"The build said: {line}", "quote": line}
    return [] if step % 5 else [ToolCall("memory_save_knowledge", arguments)]


def _run(steps: int) -> tuple[float, float, float]:
    words, sizes = random.Random(0), []
    with tempfile.TemporaryDirectory() as folder:
        model = Scripted(_save_every_fifth, lambda body: sizes.append(len(json.dumps(body))))
        settings = Settings.load(
            model=model, preset="standard", store=f"{folder}/store.db", max_cost=float("inf")
        )
        sidecar = Sidecar.of(settings, live=False)
        started = time.process_time()
        run = sidecar.open_run([Turn("user", "Build it all. Never touch tests/.")], sidecar.caller())
        for number in range(steps):
            lines = (f"built unit{words.randrange(10_000, 99_999)} of the parser module" for _ in range(12))
            run.record(
                Step(
                    Turn("agent", "", (Call.of("shell", f"make part{number:05}"),)),
                    (Turn("tool", "\n".join(lines)),),
                )
            )
            run.before_call()
        run.close()
        seconds = time.process_time() - started
    assert not sidecar.faults.counts, sidecar.faults.counts
    return max(sizes), seconds / steps * 1000, _size([run.fingerprint, run._memory]) / steps


def _size(root: object) -> int:
    seen, stack, total = set(), [root], 0
    while stack:
        if id(item := stack.pop()) not in seen and not isinstance(item, type | ModuleType | FunctionType):
            seen.add(id(item))
            total += sys.getsizeof(item)
            stack += gc.get_referents(item)
    return total
