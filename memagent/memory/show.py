"""Write each part of a run and its bank as it appears in the memory agent's prompt."""

from collections.abc import Callable, Iterable, Sequence

from .._support.text import one_line
from ..run import Passage, Run, Tool, Turn
from .actions import action_of, describe, failure_in
from .bank import Bank, Entry, Operation
from .cutting import cut
from .reminder import Reminder, origin

# These are the most characters shown of one turn, by its source. Instructions matter far more than output.
LIMITS = {"system": 32_000, "user": 24_000, "unknown": 2_400, "tool": 1_600, "agent": 700}
_LONGEST_DRAFT, _TOOL_LIST = 40_000, 4_000
_FIRST_ACTIONS, _LAST_ACTIONS = 20, 60

Shorten = Callable[[str, int], str]


def start(run: Run, tools: Sequence[Tool], shorten: Shorten) -> str:
    room = min(_TOOL_LIST // max(len(tools), 1), 300)
    listed = [f"{name}: {one_line(text, room)}" if text and room > 20 else name for name, text, _ in tools]
    return (_tagged("agent-tools", listed) if tools else "") + _tagged("start", _lines(run.opening, shorten))


def earlier_steps(run: Run, first: int) -> str:
    """Write one line for each step before `first`, leaving out the middle of a long run."""
    if first <= 1:
        return ""
    resume = max(_FIRST_ACTIONS + 1, first - _LAST_ACTIONS)
    lines = [_action_line(run, number) for number in range(1, min(first, _FIRST_ACTIONS + 1))]
    if resume > _FIRST_ACTIONS + 1:
        lines.append(f"[… steps {_FIRST_ACTIONS + 1} to {resume - 1} cut …]")
    lines += [_action_line(run, number) for number in range(resume, first)]
    return _tagged("earlier-steps", lines)


def step(run: Run, number: int, reminder: Reminder | None, shorten: Shorten, *, drafted: bool = False) -> str:
    """Write one step in full. If its reply was `drafted` just above, the reply is not shown again."""
    sent = (
        f"(before step {number} the agent was reminded: {one_line(reminder.text, 200)})\n" if reminder else ""
    )
    turns = run.turns(number)
    lines = ["[agent] (as drafted)", *_lines(turns[1:], shorten)] if drafted else _lines(turns, shorten)
    return sent + _tagged("step", lines, f" n={number}")


def draft(reply: Turn, number: int) -> str:
    return _tagged("draft", _lines([reply], lambda text, _: cut(text, _LONGEST_DRAFT)), f" n={number}")


def hints(work: Sequence[str], noticed: Sequence[str]) -> str:
    return (_tagged("done", work) if work else "") + (_tagged("noticed", noticed) if noticed else "")


def not_in_force(rules: Sequence[str]) -> str:
    lines = [f"- {one_line(words, 400)}" for words in rules]
    return _tagged("not-in-force", ["Never remind of these:", *lines]) if lines else ""


def found(passages: Iterable[Passage], run_id: str) -> str:
    return _tagged(
        "found", (f"[{origin(p._replace(run='') if p.run == run_id else p)}] {p.text}" for p in passages)
    )


def whole_bank(bank: Bank, names: Sequence[str]) -> str:
    lines = [f"private status: {bank.status}"] if bank.status else []
    lines += map(entry, bank.cited(names))
    if hidden := len(bank.live) - len(names):
        lines.append(f"[… {hidden} more entries; they are shown when a step makes them relevant …]")
    return _tagged("bank", lines or ["empty"])


def more_of_bank(bank: Bank, names: Sequence[str]) -> str:
    return _tagged("more-of-the-bank", map(entry, bank.cited(names)))


def entry(entry: Entry) -> str:
    facts = [origin(entry), entry.outcome, entry.cue and f"cue: {entry.cue}"]
    return f"[{entry.name}] {one_line(entry.content, 400)} ({'; '.join(filter(None, facts))})"


def changes(operations: Iterable[Operation]) -> str:
    lines = [line for line in map(_change, operations) if line]
    return _tagged("bank-changes", lines) if lines else ""


def _change(operation: Operation) -> str:
    if operation.refused:
        return f"refused {operation.tool} {operation.arguments.get('key', '')}: {operation.refused}"
    if operation.saved:
        return f"saved {entry(operation.saved)}"
    if operation.deleted:
        return f"deleted [{operation.deleted}]"
    return f"private status: {operation.status}" if operation.status else ""


def _action_line(run: Run, number: int) -> str:
    reply, results = run.steps[number - 1]
    heard = "; ".join(f"{turn.source}: {one_line(failure_in(turn) or turn.text, 80)}" for turn in results[:3])
    return f"{number}. {one_line(action_of(reply), 100)} → {heard}"


def _lines(turns: Iterable[Turn], shorten: Shorten) -> list[str]:
    lines = []
    for turn in turns:
        limit = LIMITS[turn.source]
        if turn.text.strip() or turn.source == "tool":
            label = " ".join(filter(None, [turn.source, turn.tool, "FAILED" if turn.failed else ""]))
            lines.append(f"[{label}] {shorten(turn.text, limit)}")
        lines += [f"[agent calls] {shorten(describe(call), limit)}" for call in turn.calls]
    return lines


def _tagged(tag: str, lines: Iterable[str], attributes: str = "") -> str:
    return "\n".join([f"<{tag}{attributes}>", *lines, f"</{tag}>\n"])
