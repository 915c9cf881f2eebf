"""A run as it was read from a log."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from ..run import Step, Turn, UserTurns, absorb_greeting, split


@dataclass(frozen=True)
class Recording:
    name: str
    format: str
    opening: tuple[Turn, ...]
    steps: list[Step]
    user_turns: UserTurns = "auto"  # who wrote the later user messages, if the format says

    @classmethod
    def of(cls, name: str, format: str, turns: Iterable[Turn], user_turns: UserTurns = "auto") -> Self:
        return cls(name, format, *absorb_greeting(*split(turns)), user_turns)
