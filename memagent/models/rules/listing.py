"""List the rules that a text states."""

from typing import Literal, NamedTuple

from ..._support.masking import mask
from ...memory.actions import key_for
from .bans import bans_in
from .statements import requirements


class Rule(NamedTuple):
    """One rule. Its key comes from its words alone, and is the key of the entry that `rules` saves for it."""

    key: str
    words: str
    watched_by: Literal["code", "model"]


def rules_in(text: str) -> list[Rule]:
    """Return the rules that an instruction file or a user's turn states, in their order and each once."""
    said = dict.fromkeys(" ".join(words.split()) for words in requirements(mask(text)))
    return [Rule(rule_key(words), words, "code" if bans_in(words) else "model") for words in said]


def rule_key(words: str) -> str:
    """Return the key of a rule, which does not depend on how its lines are wrapped."""
    return key_for("rule", " ".join(words.split()))
