"""Put together a model response that a log spreads over several records."""

from collections.abc import Hashable

from ..run import Turn


class Conversation:
    """Turns in order. The parts of a response join its first part, whatever came between them."""

    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self._places: dict[Hashable, int] = {}

    def add(self, turn: Turn, response: Hashable = None) -> None:
        """`response` names the model response that an agent turn is a part of."""
        if response is None or response not in self._places:
            if response is not None:
                self._places[response] = len(self.turns)
            self.turns.append(turn)
            return
        first = self.turns[self._places[response]]
        # Some logs repeat the earlier parts in each later one.
        known = {call.id for call in first.calls if call.id}
        text = first.text if turn.text in first.text else "\n".join(filter(None, [first.text, turn.text]))
        calls = first.calls + tuple(call for call in turn.calls if call.id not in known)
        self.turns[self._places[response]] = first._replace(text=text, calls=calls)
