"""Convert between records and what their columns hold."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from .._support.usage import Usage
from ..memory.bank import Entry, Operation
from ..memory.history import Review
from ..memory.reminder import Reminder
from ..run import Call, Run, Turn

Row = dict[str, Any]
T = TypeVar("T")


def batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    """Cut a list into pieces that are short enough for one statement."""
    return (items[start : start + 500] for start in range(0, len(items), 500))


def to_run(row: Any) -> Run:
    """Return a run without its steps."""
    plain = {name: getattr(row, name) for name in ("name", "tenant", "scope", "replayed", "held_out")}
    return Run(row.id, to_turns(row.opening), **plain)


def from_call(call: Call) -> Row:
    return {"name": call.name, "input": call.input, "id": call.id}


def from_turns(turns: Iterable[Turn]) -> list[Row]:
    rows = []
    for turn in turns:
        optional = {"calls": [*map(from_call, turn.calls)], "call_id": turn.call_id, "tool": turn.tool}
        row = {"source": turn.source, "text": turn.text} | {k: v for k, v in optional.items() if v}
        rows.append(row if turn.failed is None else row | {"failed": turn.failed})
    return rows


def to_turns(rows: Iterable[Row]) -> tuple[Turn, ...]:
    return tuple(Turn(**row)._replace(calls=tuple(Call(**c) for c in row.get("calls", ()))) for row in rows)


def to_operations(rows: Iterable[Row]) -> tuple[Operation, ...]:
    return tuple(replace(Operation(**row), saved=row["saved"] and Entry(**row["saved"])) for row in rows)


def from_review(review: Review) -> Row:
    """Return a review as a row. This avoids `asdict`, whose deep copies are slow."""
    reminder = review.reminder and {
        "text": review.reminder.text,
        "entries": [*map(vars, review.reminder.entries)],
    }
    operations = [vars(op) | {"saved": op.saved and vars(op.saved)} for op in review.operations]
    draft = review.draft and from_turns([review.draft])
    return vars(review) | {
        "operations": operations,
        "reminder": reminder,
        "usage": vars(review.usage),
        "draft": draft,
    }


def to_review(row: Mapping[Any, Any]) -> Review:
    plain = {name: row[name] for name in Review.__dataclass_fields__}
    reminder = row["reminder"]
    nested: Row = {
        "operations": to_operations(row["operations"]),
        "reminder": reminder and Reminder(reminder["text"], tuple(Entry(**e) for e in reminder["entries"])),
        "usage": Usage(**row["usage"]),
        "draft": row["draft"] and to_turns(row["draft"])[0],
    }
    return Review(**plain | nested)
