"""A run as it was read from a log, and the builder with which each format's reader makes one."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from ..errors import RecordingError
from ..memory.in_force import InstructionFile
from ..memory.reminder import stopping_reminder_in
from ..run import Step, Tool, Turn, UserTurns, absorb_greeting, split
from ..wire.shapes import Json
from .records import epoch


@dataclass(frozen=True)
class Recording:
    """One run that was read from a log."""

    name: str
    format: str
    opening: tuple[Turn, ...]
    steps: list[Step]
    user_turns: UserTurns = "auto"  # who wrote the later user messages, if the format says
    tools: tuple[Tool, ...] = ()  # the tools that the agent was offered, if the log has them
    times: tuple[float, ...] = ()  # epoch seconds at which the opening and each step ended, if the log says
    lacks: str = ""  # a warning about what the log lacks, or what was left out of it
    folder: str = ""  # the folder in which a coding agent was started
    # The agent's instruction files, by each step after which they changed. Step 0 is the opening.
    instructions: Mapping[int, tuple[InstructionFile, ...]] = field(default_factory=dict)

    @property
    def hook_stops(self) -> dict[int, str]:
        """Map the step of each draft that memagent's hooks stopped in this log to their reminder."""
        found = ((number, turn) for number, step in enumerate(self.steps, 1) for turn in step.results)
        return {number: text for number, turn in found if (text := stopping_reminder_in(turn.text))}


@dataclass(frozen=True)
class Skipped:
    """A warning that part of the input was left out."""

    message: str


class NotARunError(RecordingError):
    """A file is valid JSON, but holds no run. A harness's folder is full of such files."""


Found = Recording | Skipped | RecordingError


class RunBuilder:
    """Collect a run's turns in order. The parts of one response are joined, whatever came between them."""

    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self._places: dict[Hashable, int] = {}
        self._times: list[float | None] = [None]  # when the opening and each step ended
        self._now: float | None = None
        self._unknown_roles: set[str] = set()
        self.folder = ""
        self._instructions: dict[int, tuple[InstructionFile, ...]] = {}

    def known(self, records: Iterable[Json], roles: Collection[object], key: str = "role") -> list[Json]:
        """Return the records whose `key` is one of `roles`, and note the other roles for a warning."""
        kept = []
        for record in records:
            if (role := record.get(key)) in roles:
                kept.append(record)
            elif role or "content" in record:
                self._unknown_roles.add(repr(role))
        return kept

    def set_time(self, stamp: Any) -> None:
        """Say when the turns that follow were written, as the log has it."""
        self._now = epoch(stamp)

    def extend(self, turns: Iterable[Turn]) -> None:
        for turn in turns:
            self.add(turn)

    def add(self, turn: Turn, response: Hashable = None) -> None:
        """Add a turn. Agent turns with the same `response` are parts of one step."""
        if response is None or response not in self._places:
            if response is not None:
                self._places[response] = len(self.turns)
            self.turns.append(turn)
            if turn.source == "agent":
                self._times.append(None)
            self._times[-1] = self._now or self._times[-1]
            return
        first = self.turns[self._places[response]]
        # Some logs repeat the earlier parts in each later one.
        known = {call.id for call in first.calls if call.id}
        text = first.text if turn.text in first.text else "\n".join(filter(None, [first.text, turn.text]))
        calls = first.calls + tuple(call for call in turn.calls if call.id not in known)
        self.turns[self._places[response]] = first._replace(text=text, calls=calls)

    def set_instructions(self, files: Iterable[InstructionFile]) -> None:
        """Say which instruction files hold from here on. Those before the first step join the opening."""
        step = len(self._times) - 1
        self._instructions[step] = files = tuple(files)
        if not step:
            self.extend(file.turn for file in files if file.turn not in self.turns)

    def add_summary(self, text: str) -> None:
        """Add a model's summary of the history, unless the log also has the steps that it replaces."""
        if len(self._times) == 1:
            self.add(Turn("unknown", text))

    def recording(
        self,
        name: str,
        format: str,
        user_turns: UserTurns | None = "user",
        *,
        given: Iterable[Turn] = (),
        tools: tuple[Tool, ...] = (),
    ) -> Recording:
        """Return the run. `given` is history that it began with, whose agent turns are no steps.

        With None for `user_turns`, later user messages are known to be the user's only if the run has tools.
        """
        user_turns = user_turns or ("user" if tools or any(turn.calls for turn in self.turns) else "auto")
        opening, steps = split(self.turns)
        opening, steps = absorb_greeting((*given, *opening), steps)
        times = _fill_gaps(self._times[-len(steps) - 1 :])
        unknown = ", ".join(sorted(self._unknown_roles)[:5])
        warning = unknown and f"messages with an unknown role were skipped: {unknown}"
        return Recording(
            name, format, opening, steps, user_turns, tools, times, warning, self.folder, self._instructions
        )


def _fill_gaps(times: Sequence[float | None]) -> tuple[float, ...]:
    """Give each step without a time the one before it or, at the start, the first that is known."""
    first = next(filter(None, times), None)
    if first is None:
        return ()
    return tuple(accumulate(times[1:], lambda before, time: time or before, initial=first))
