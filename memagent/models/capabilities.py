"""What we have learned about one model at one server."""

from dataclasses import dataclass

_MISSES_THAT_PROVE = 2
# Calls as JSON before tools are tried again. A refusal costs little to repeat, a small model's reply much.
_AFTER_A_REFUSAL, _AFTER_REPLIES, _LONGEST_STINT = 4, 32, 512


@dataclass
class ModelCapabilities:
    """Whether a model can call tools. The fallback to JSON expires, and tool calls are then tried again."""

    needs_json: bool = False
    calls_tools: bool = False
    tried: bool = False  # until then a reply is kept short: a small model may ramble for minutes
    workarounds: frozenset[str] = frozenset()  # the changes with which a refused request went through
    not_before: float = 0.0  # on the monotonic clock, since it asked us to wait
    misses: int = 0  # replies in a row that called none of the tools on offer
    _stint: int = 0
    _left: int = 0

    def called_tools(self) -> None:
        self.needs_json, self.calls_tools, self.misses = False, True, 0

    def refused_tools(self) -> None:
        self._turn_to_json(_AFTER_A_REFUSAL)

    def wrote_its_calls(self) -> None:
        self._turn_to_json(_AFTER_REPLIES)

    def missed(self) -> None:
        self.misses += 1
        if self.misses >= _MISSES_THAT_PROVE:
            self._turn_to_json(_AFTER_REPLIES)

    def answered_in_json(self) -> None:
        self._left -= 1
        if not self._left:
            self.needs_json = self.tried = False

    def _turn_to_json(self, at_least: int) -> None:
        self.needs_json = True
        self._left = self._stint = min(max(at_least, 4 * self._stint), _LONGEST_STINT)
