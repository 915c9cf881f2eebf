"""The text that the memory agent reads, in blocks that providers can serve from their cache."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from .actions import action_of, describe, failure_in
from .bank import Bank, Entry, Operation
from .evidence import Evidence
from .reminder import Reminder, origin
from .run import Run, Turn
from .text import clip, one_line

# Characters shown of one turn. Orders are worth far more than output.
_LIMITS = {"system": 32_000, "user": 24_000, "unknown": 2_400, "tool": 1_600, "agent": 700}
_FIRST_ACTIONS, _LAST_ACTIONS = 20, 60


@dataclass(frozen=True)
class Window:
    """The opening, one line for each earlier action, the bank, and steps `first` to `last` in full."""

    blocks: tuple[str, ...] = ()
    first: int = 1
    last: int = 0

    def slide(self, evidence: Evidence, bank: Bank, *, read: int, size: int, strides: bool) -> "Window":
        """Move on to the newest step, leaving out none of those after `read`."""
        run, last = evidence.run, evidence.steps
        if strides and self.blocks and last - self.first < 2 * size:
            kept = self
        else:
            first = max(1, min(read + 1, last - size + 1))
            blocks = (_section("start", run.opening), _earlier(run, first) + _bank(bank))
            kept = Window(blocks, first, first - 1)
        reminders = dict(evidence.reminders[-2 * size :])
        steps = (_step(run, number, reminders.get(number)) for number in range(kept.last + 1, last + 1))
        return Window((*kept.blocks, *steps), kept.first, last)

    def noting(self, operations: Sequence[Operation]) -> "Window":
        """Append what a review did, so that the bank shown above need not be rewritten."""
        lines = [line for line in map(_change, operations) if line]
        if not lines:
            return self
        return replace(self, blocks=(*self.blocks, _tagged("bank-changes", lines)))


def show_entry(entry: Entry) -> str:
    facts = [origin(entry), entry.outcome, entry.cue and f"cue: {entry.cue}"]
    return f"[{entry.name}] {one_line(entry.content, 400)} ({'; '.join(filter(None, facts))})"


def _bank(bank: Bank) -> str:
    status = [f"private status: {bank.status}"] if bank.status else []
    return _tagged("bank", [*status, *map(show_entry, bank)] or ["empty"])


def _change(operation: Operation) -> str:
    if operation.refused:
        return f"refused {operation.tool} {operation.arguments.get('key', '')}: {operation.refused}"
    if operation.saved:
        return f"saved {show_entry(operation.saved)}"
    if operation.deleted:
        return f"deleted [{operation.deleted}]"
    return f"private status: {operation.status}" if operation.status else ""


def _earlier(run: Run, first: int) -> str:
    if first <= 1:
        return ""
    resume = max(_FIRST_ACTIONS + 1, first - _LAST_ACTIONS)
    lines = [_action_line(run, number) for number in range(1, min(first, _FIRST_ACTIONS + 1))]
    if resume > _FIRST_ACTIONS + 1:
        lines.append(f"[… steps {_FIRST_ACTIONS + 1} to {resume - 1} cut …]")
    lines += [_action_line(run, number) for number in range(resume, first)]
    return _tagged("earlier-steps", lines)


def _action_line(run: Run, number: int) -> str:
    reply, results = run.steps[number - 1]
    heard = "; ".join(f"{turn.source}: {one_line(failure_in(turn) or turn.text, 80)}" for turn in results[:3])
    return f"{number}. {one_line(action_of(reply), 100)} → {heard}"


def _step(run: Run, number: int, reminder: Reminder | None) -> str:
    sent = (
        f"(before step {number} the agent was reminded of: {', '.join(reminder.keys)})\n" if reminder else ""
    )
    return sent + _section("step", run.turns(number), f" n={number}")


def _section(tag: str, turns: Iterable[Turn], attributes: str = "") -> str:
    lines = []
    for turn in turns:
        limit = _LIMITS[turn.source]
        if turn.text.strip() or turn.source == "tool":
            label = " ".join(filter(None, [turn.source, turn.tool, "FAILED" if turn.failed else ""]))
            lines.append(f"[{label}] {clip(turn.text, limit)}")
        lines += [f"[agent calls] {clip(describe(call), limit)}" for call in turn.calls]
    return _tagged(tag, lines, attributes)


def _tagged(tag: str, lines: Iterable[str], attributes: str = "") -> str:
    return "\n".join([f"<{tag}{attributes}>", *lines, f"</{tag}>\n"])
