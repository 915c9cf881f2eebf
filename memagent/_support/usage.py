"""What the memory agent spent."""

from dataclasses import dataclass, fields


@dataclass(frozen=True)
class Usage:
    calls: int = 0
    fresh_tokens: int = 0  # input tokens that were not read from a cache
    written_tokens: int = 0  # the part of `fresh_tokens` that was written to a cache
    cached_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0.0
    waited_seconds: float = 0.0  # how long the agent was kept waiting
    extra_agent_calls: int = 0  # how often a reminder had the agent's model asked again
    cost: float | None = None  # US dollars, for the calls whose price is known
    assumed_cost: float = 0.0  # US dollars at an assumed high price, for the other calls to a remote server

    def __add__(self, other: "Usage") -> "Usage":
        pairs = ((getattr(self, field.name), getattr(other, field.name)) for field in fields(self))
        return Usage(*(b if a is None else a if b is None else a + b for a, b in pairs))
