"""What the memory agent spent."""

from dataclasses import astuple, dataclass


@dataclass(frozen=True)
class Usage:
    calls: int = 0
    fresh_tokens: int = 0  # input that was not read from a cache,
    written_tokens: int = 0  # and the part of it that was written to one
    cached_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0.0
    waited_seconds: float = 0.0  # by the agent

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))
