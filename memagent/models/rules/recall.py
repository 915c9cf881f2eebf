"""One sentence of a reminder, and what backs it."""

from functools import lru_cache
from typing import NamedTuple

from ...memory.actions import key_for
from ...memory.bank import Entry

_WHO = {"user": "user", "system": "system prompt", "operator": "operator"}


class Recall(NamedTuple):
    sentence: str
    key: str = ""  # of an entry,
    quote: str = ""  # or words of the run that were never saved
    doubts: tuple[str, ...] = ()  # the draft's arguments that it speaks against
    said_at: int = 0  # if it is not to be repeated, the step at which it was said


@lru_cache(maxsize=4096)
def rule_key(words: str) -> str:
    """Return the key of a rule, which does not depend on how its lines are wrapped."""
    return key_for("rule", " ".join(words.split()))


def words_of(rule: Entry) -> str:
    """Return a rule as it was said. If a model saved the entry, its content is only a paraphrase."""
    is_literal = rule.source == "operator" or rule.key == rule_key(rule.content)
    return rule.content if is_literal else rule.quote or rule.content


def retold(entry: Entry) -> str:
    """Return a sentence that says what an entry holds, and who said it."""
    if entry.source == "operator":
        return f'The operator said: "{entry.content}"'
    if entry.binding:
        words = " ".join(words_of(entry).split())
        return f'{"In an earlier run, the" if entry.run else "The"} {_WHO[entry.source]} said: "{words}"'
    return f"{'In an earlier run' if entry.run else f'At step {entry.step}'}, {entry.content}"
