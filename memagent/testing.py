"""Test that a reminder reaches your agent, with no key and no server. See docs/extending.md."""

import re
from collections.abc import Iterator, Mapping

from .memory.agent import Answer, Question
from .memory.reminder import TAG
from .memory.tools import ToolCall

__all__ = ["ScriptedMemory", "reminders_in"]

_NOTE = re.compile(f"<{TAG}>.*?</{TAG}>", re.DOTALL)


class ScriptedMemory:
    """A memory agent that recalls given words before given steps: `ScriptedMemory({3: "Never push"})`.

    Its reminders go through the guard like any other, so the words must appear in the run. `questions` lists
    every question that it was asked.
    """

    name = "scripted"
    default_preset = "standard"  # Any step may be scripted, so every step needs a review.

    def __init__(self, quotes: Mapping[int, str]) -> None:
        self._quotes = dict(quotes)
        self.questions: list[Question] = []

    def answer(self, question: Question) -> Answer:
        self.questions.append(question)
        has_stopped = any(stop.step == question.step for stop in question.evidence.stops)
        if has_stopped or not (quote := self._quotes.get(question.step)):
            return Answer([ToolCall("stay_silent", {})])
        key = f"step-{question.step}"
        save = ToolCall("memory_save_knowledge", {"key": key, "content": quote, "quote": quote})
        return Answer([save, ToolCall("remind", {"text": quote, "keys": [key]})])


def reminders_in(messages: object) -> list[str]:
    """Return the reminders in what a model was sent: a text, a request's body, or a framework's messages."""
    return [note for text in _texts(messages, set()) for note in _NOTE.findall(text)]


def _texts(value: object, seen: set[int]) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif id(value) not in seen:
        seen.add(id(value))
        fields = value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
        for item in value if isinstance(value, list | tuple) else fields.values():
            yield from _texts(item, seen)
