"""One sentence of a reminder, and what backs it."""

from typing import NamedTuple

from ...memory.bank import Entry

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
