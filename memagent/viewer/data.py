"""Prepare a run's JSON for the page. The bank's rules are applied here, so the page only looks things up."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from .. import records
from .._support.text import one_line
from ..memory import reasons
from ..memory.actions import action_of, failure_in
from ..memory.bank import Bank, Entry, Operation
from ..memory.evidence import full_text
from ..memory.history import SHADOW, History, Review, Summary
from ..run import Run, Turn
from ..wire.shapes import Json

_LINE = 240
_SHORT = 32


def listed(summaries: Sequence[Summary]) -> list[Json]:
    return [
        records.summary(summary)
        | {"task": one_line(summary.run.task, _LINE), "title": one_line(title, _LINE)}
        | {"replayed": summary.run.replayed}
        for summary, title in zip(summaries, titles([summary.run for summary in summaries]), strict=True)
    ]


def titles(runs: Sequence[Run]) -> list[str]:
    """Title each run by its name, or else its task. A long path keeps the shortest end that is unique."""
    tails = {run.name: _tails(run.name) for run in runs}
    counts = Counter(tail for own in tails.values() for tail in own)
    short = {
        name: next((f"…{tail}" for tail in own if counts[tail] == 1), name) if len(name) > _SHORT else name
        for name, own in tails.items()
    }
    return [short[run.name] or run.task.strip() or run.id for run in runs]


def _tails(name: str) -> list[str]:
    """Return the ends of a path that begin at a separator, the shortest first."""
    return [name[found.start() :] for found in re.finditer(r"(?<=.)[/\\](?=.)", name[:4096])][::-1]


def detailed(history: History) -> Json:
    """Return a run with its steps, reviews and bank. These refer to an entry by its index in `entries`."""
    run, places, unreviewed = history.run, _Places(), reasons.unreviewed(history)
    reviews = [_review(review, run, places) for review in history.reviews]
    bank = list(_bank_changes(history, places))
    return listed([history.summary])[0] | {
        "steps": [_step(run, n) | {"unreviewed": unreviewed.get(n, "")} for n in range(len(run.steps) + 1)],
        "timeline": reviews,
        "bank": bank,
        "entries": [records.entry(entry) | {"name": entry.name} for entry in places],
    }


class _Places(dict[Entry, int]):
    def __missing__(self, entry: Entry) -> int:
        return self.setdefault(entry, len(self))


def _step(run: Run, number: int) -> Json:
    return {
        "action": one_line(action_of(run.steps[number - 1].reply) if number else run.task, _LINE),
        "turns": [_turn(turn) for turn in run.turns(number)],
    }


def _turn(turn: Turn) -> Json:
    text, failure = full_text(turn).strip("\n"), one_line(failure_in(turn), _LINE)
    return {"source": turn.source, "tool": turn.tool, "text": text, "failure": failure}


def _review(review: Review, run: Run, places: _Places) -> Json:
    reminder = review.reminder and {
        "text": review.reminder.text,
        "entries": [places[entry] for entry in review.reminder.entries],
    }
    return {
        "before_step": review.before_step,
        "sent_before": review.sent_before,
        "reminded_before": review.reminded_before,
        "model": review.model,
        "operations": [
            _operation(done, places) for done in review.operations if done.changes or done.refused
        ],
        "reminder": reminder,
        "shadow": review.silence == SHADOW,
        "silence": review.why_silent,
        "why": reasons.silence(review),
        "why_in_full": reasons.silence(review, in_full=True),
        "cause": reasons.cause(review, run),
        "draft": review.draft and _turn(review.draft) | {"action": one_line(action_of(review.draft), _LINE)},
        "stopped": review.stopped,
        "reaction": review.reaction,
        "feedback": review.feedback,
        "feedback_note": review.feedback_note,
        "fault": review.fault,
        "usage": asdict(review.usage),
    }


def _operation(operation: Operation, places: _Places) -> Json:
    if operation.refused:
        return {"did": "refused", "text": f"{operation.tool}: {operation.refused}"}
    if operation.saved:
        return {"did": "saved", "entry": places[operation.saved]}
    if operation.deleted:
        return {"did": "deleted", "text": operation.deleted}
    return {"did": "status", "text": operation.status}


def _bank_changes(history: History, places: _Places) -> Iterator[Json]:
    """Yield the bank's changes, for each step that has any.

    A change lists the live versions of each changed name, which are none if the name was deleted.
    """
    before = Bank()
    for step, bank in _banks(history):
        changed = {name: held for name, held in bank.live.items() if held != before.live.get(name)}
        changed |= dict.fromkeys(sorted(before.live.keys() - bank.live.keys()), ())
        status = None if bank.status == before.status else bank.status
        if changed or status is not None:
            live = [[name, [places[entry] for entry in held]] for name, held in changed.items()]
            yield {"step": step, "status": status, "live": live}
        before = bank.copy()


def _banks(history: History) -> Iterator[tuple[int, Bank]]:
    """Yield the bank at step 0 and at each step with a review.

    Each equals `Bank.fold(history.operations(step))`, but is built from the one before where possible.
    """
    positions: defaultdict[int, list[int]] = defaultdict(list)
    for position, review in enumerate(history.reviews):
        positions[review.before_step].append(position)
    bank, newest = Bank.fold(history.inherited), -1
    for step in sorted({0, *positions}):
        if any(position < newest for position in positions[step]):  # stored out of order, and order matters
            bank = Bank.fold(history.operations(step))
        else:
            for position in positions[step]:
                for operation in history.reviews[position].operations:
                    bank.apply(operation)
        newest = max([newest, *positions[step]])
        yield step, bank
