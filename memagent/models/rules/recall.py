"""One sentence of a reminder, and what backs it."""

from collections.abc import Iterable
from typing import NamedTuple

from ..._support.text import one_line
from ...memory.actions import describe
from ...memory.bank import Entry
from ...memory.reminder import origin
from ...run import Call, Passage, Run

_WHO = {"user": "user", "system": "system prompt", "operator": "operator"}


class Recall(NamedTuple):
    sentence: str
    key: str = ""  # of an entry,
    quote: str = ""  # or words of the run that were never saved
    doubts: tuple[str, ...] = ()  # the draft's arguments that it speaks against


def retold(entry: Entry) -> str:
    if entry.source == "operator":
        return f'The operator said: "{entry.content}"'
    if entry.binding:
        words = " ".join((entry.quote or entry.content).split())
        return f'{"In an earlier run, the" if entry.run else "The"} {_WHO[entry.source]} said: "{words}"'
    return f"{'In an earlier run' if entry.run else f'At step {entry.step}'}, {entry.content}"


def quoted(passage: Passage, run: Run, doubts: Iterable[str] = ()) -> Recall:
    who, words = f"From {origin(passage)}", one_line(passage.text, len(passage.text))
    if call := asked(passage, run):
        who = f"At step {passage.step}, `{call}` gave"
    elif passage.source == "agent" and passage.tool and not passage.run:
        who = f"At step {passage.step}, {passage.tool} was called with"
    sentence = f"{who}: {words}" if words[:1] == words[-1:] == '"' else f'{who}: "{words}"'
    return Recall(sentence, quote=passage.text, doubts=tuple(doubts))


def call_behind(passage: Passage, run: Run) -> Call | None:
    """Return the call that gave this result, if that is clear."""
    if passage.source != "tool" or passage.run:
        return None
    calls = [call for call in run.turns(passage.step)[0].calls if call.name == passage.tool]
    return calls[0] if len(calls) == 1 else None


def asked(passage: Passage, run: Run) -> str:
    """Write the call that gave this result on one line, or return ""."""
    return one_line(describe(call), 100) if (call := call_behind(passage, run)) else ""


def asked_with(passage: Passage, run: Run) -> str:
    """Write only the arguments of the call that gave this result."""
    return one_line(call.arguments, 100) if (call := call_behind(passage, run)) else ""
