"""The time to the first token of a streamed text reply under `check`, against the bare call."""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

from anthropic import Anthropic
from openai import OpenAI

import memagent

from . import upstream
from .figures import Figure

TURNS, MEMORY_SECONDS, TYPING_SECONDS = 15, 0.2, 0.3
Turn = Callable[[Any, list[Any]], Iterator[str]]


def _openai(client: Any, messages: list[Any]) -> Iterator[str]:
    stream = client.chat.completions.create(model="m", messages=messages, tools=upstream.TOOLS, stream=True)
    yield from filter(None, (chunk.choices[0].delta.content for chunk in stream))


def _anthropic(client: Any, messages: list[Any]) -> Iterator[str]:
    tools = [{"name": "shell", "input_schema": {"type": "object"}}]
    stream = client.messages.create(model="m", messages=messages, tools=tools, max_tokens=100, stream=True)
    yield from (event.delta.text for event in stream if event.type == "content_block_delta")


def measure() -> Iterator[Figure]:
    for delay, when in ((0.1, "after 0.1 s"), (0.0, "at once")):
        with upstream.running(MEMORY_SECONDS, delay) as root, tempfile.TemporaryDirectory() as folder:
            settings: Any = {"model": "openai:m", "base_url": root, "store": f"{folder}/store.db"}
            for sdk, turn in ((OpenAI, _openai), (Anthropic, _anthropic)):
                client = sdk(base_url=root, api_key="none")
                ours, bare = _medians(client, memagent.with_memory(**settings)(turn), turn)
                name = f"first token, {sdk.__name__.lower()}, the model starts {when}"
                yield Figure(name, ours, bare, "ms", 1.1, note=f"the median of {TURNS} turns")
            memagent.Store(settings["store"]).entries("any")  # waits for the last review


def _medians(client: Any, *sides: Turn) -> list[float]:
    """The sides take turns, so that other work on the machine slows both alike."""
    chats: list[tuple[list[Any], list[float]]] = [([], []) for _ in sides]
    for number in range(TURNS):
        for turn, (messages, times) in zip(sides, chats, strict=True):
            messages.append({"role": "user", "content": f"What about order {number}?"})
            started, tokens = time.perf_counter(), turn(client, messages)
            first = next(tokens)
            times.append(time.perf_counter() - started)
            messages.append({"role": "assistant", "content": first + "".join(tokens)})
            time.sleep(TYPING_SECONDS)
    return [statistics.median(times) * 1000 for _, times in chats]
