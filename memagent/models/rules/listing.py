"""List the rules that a text states."""

from typing import Literal, NamedTuple

from ..._support.masking import mask
from .recall import rule_key
from .statements import is_for_some_cases, is_watched, requirements

__all__ = ["Rule", "rule_key", "rules_in"]


class Rule(NamedTuple):
    """One rule. Its key comes from its words alone, and is the key of the entry that `rules` saves for it."""

    key: str
    words: str
    watched_by: Literal["code", "model"]


def rules_in(text: str) -> list[Rule]:
    """Return the rules that an instruction file or a user's turn states, in their order and each once."""
    said = dict.fromkeys(" ".join(words.split()) for words in requirements(mask(text)))
    return [
        Rule(
            rule_key(words), words, "code" if is_watched(words) and not is_for_some_cases(words) else "model"
        )
        for words in said
    ]
