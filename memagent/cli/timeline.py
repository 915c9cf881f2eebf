"""A run as a timeline for the terminal."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import get_args

from rich.console import Group
from rich.table import Column, Table

from .._support.masking import mask
from .._support.text import counted
from .._support.usage import Usage
from ..memory import reasons
from ..memory.actions import action_of, failure_in
from ..memory.bank import Entry, Operation
from ..memory.history import CUE, FAULT, SHADOW, History, Review
from ..memory.reminder import Reminder, origin
from ..run import Run, Source, Step
from .console import excerpt, styled

Row = tuple[str, str, str]  # a label, a text and a style
_LINE = 160
_ON_ONE_LINE = ("step", "saved", "deleted", "refused", "failed", "draft", *get_args(Source))


def reminders(history: History) -> Group:
    """List a run's reminders, each with the draft that it is about."""
    rows: list[Row] = []
    said = [review for review in history.reviews if review.reminded_before]
    for review in sorted(said, key=lambda review: review.reminded_before or 0):
        rows.append(
            (f"at step {review.reminded_before}", review.reminder.text if review.reminder else "", "yellow")
        )
        rows += [("draft", excerpt(action_of(review.draft), _LINE), "")] if review.draft else []
    title = styled(f"{history.run.name}: {counted(len(said), 'reminder')}", "bold")
    return Group(title, _table(rows), styled(""))


def timeline(
    history: History, hook_stops: Mapping[int, str] | None = None, *, with_bank: bool = True
) -> Group:
    """Lay out a run. `hook_stops` has the reminders that stopped drafts when a replayed log was written."""
    run, bank, unreviewed = history.run, history.bank, reasons.unreviewed(history)
    reviews: defaultdict[int, list[Review]] = defaultdict(list)
    for review in history.reviews:
        reviews[review.reminded_before or review.before_step].append(review)
    explained: set[str] = set()
    rows: list[Row] = [("task", excerpt(run.task, 2 * _LINE), "")]
    if run.held_out is not None:
        rows.append(("holdout", "held out: memory stayed silent" if run.held_out else "with memory", ""))
    if history.passed is not None:
        rows.append(("outcome", "passed" if history.passed else "failed", ""))
    for number in range(1, len(run.steps) + 2):
        rows += [row for review in reviews[number] for row in _review(review, run, explained)]
        rows += [("no review", unreviewed[number], "dim")] if number in unreviewed else []
        rows += _step(number, run.steps[number - 1]) if number <= len(run.steps) else ()
        if hook_stops and number in hook_stops:
            rows.append(("hook", f"memagent stopped this draft. {mask(hook_stops[number])}", "bold yellow"))
    rows = [row for row in rows if with_bank or row[0] not in ("saved", "deleted")]
    kept = [*([("status", bank.status, "")] if bank.status else []), *map(_entry, bank)]
    saved = {operation.saved for operation in history.operations()}
    cited = [entry for entry in history.entries() if entry not in saved]
    sections = {
        "bank": kept,
        f"recalled from the scope {run.scope}": [_entry(entry) for entry in cited if entry.run],
        "quoted from the run": [_entry(entry) for entry in cited if not entry.run],
    }
    held = [
        part for title, own in sections.items() if own for part in (styled(f"\n{title}", "bold"), _table(own))
    ]
    return Group(
        styled(f"run {run.id}  {run.name}".strip(), "bold"),
        _table(rows),
        *((held or [styled("\nthe bank is empty", "bold")]) if with_bank else ()),
        styled(f"\n{_totals(history)}\n", "bold"),
    )


def _entry(entry: Entry) -> Row:
    return entry.kind, f"[{entry.name}] {excerpt(entry.content, 400)} ({origin(entry)})", ""


def _step(number: int, step: Step) -> Iterator[Row]:
    yield f"step {number}", excerpt(action_of(step.reply), _LINE), ""
    for result in (result for result in step.results if result.text or result.failed is not False):
        if failure := failure_in(result):
            yield "failed", excerpt(failure, _LINE), "red"
        else:
            yield result.source, excerpt(result.text, _LINE), "" if result.source == "user" else "dim"


def _review(review: Review, run: Run, explained: set[str]) -> Iterator[Row]:
    """A long reason for silence is given in full only once, and `explained` has those that have been."""
    yield from filter(None, map(_operation, review.operations))
    if review.fault:
        yield "fault", review.fault, "red"
    if review.reminder:
        yield from _reminder(review, review.reminder, run)
    elif review.silence != FAULT:
        short = reasons.silence(review)
        yield "silent", reasons.silence(review, in_full=short not in explained), "dim"
        explained.add(short)


def _reminder(review: Review, reminder: Reminder, run: Run) -> Iterator[Row]:
    if review.sent_before:
        yield "REMINDER", reminder.text, "bold yellow"
    elif review.silence == SHADOW:
        yield "would-be", f"(shadow) {reminder.text}", "yellow"
    else:
        yield "withheld", f"({review.why_silent}) {excerpt(reminder.text, 600)}", "yellow"
    cause, keys = reasons.cause(review, run), dict.fromkeys(f"[{entry.name}]" for entry in reminder.entries)
    why = [
        cause and f"set off by {cause}",
        "the reply was held" if review.usage.extra_agent_calls and not review.stopped else "",
        f"cites {', '.join(keys)}" if keys else "",
    ]
    if any(why):
        yield "why", "; ".join(filter(None, why)), "dim"
    if review.draft and review.stopped:
        yield "draft", f"(stopped) {excerpt(action_of(review.draft), _LINE)}", "yellow"
    if review.feedback:
        yield "marked", ": ".join(filter(None, [review.feedback, review.feedback_note])), "cyan"


def _operation(operation: Operation) -> Row | None:
    if operation.refused:
        return "refused", f"{operation.tool}: {operation.refused}", "magenta"
    if entry := operation.saved:
        return "saved", f"[{entry.name}] {excerpt(entry.content, _LINE)}", "cyan"
    return ("deleted", f"[{operation.deleted}]", "cyan") if operation.deleted else None


def _table(rows: list[Row]) -> Table:
    table = Table.grid(
        Column(justify="right", no_wrap=True, min_width=10), Column(overflow="ellipsis"), padding=(0, 2)
    )
    for label, text, style in rows:
        table.add_row(
            styled(label, style or "bold"), styled(text, style, no_wrap=label.split()[0] in _ON_ONE_LINE)
        )
    return table


def _totals(history: History) -> str:
    summary = history.summary
    counts = [
        counted(summary.steps, "step"),
        counted(summary.reviews, "review"),
        counted(summary.reminders, "reminder") if summary.reminders or not summary.shadow_reminders else "",
        counted(summary.shadow_reminders, "would-be reminder") if summary.shadow_reminders else "",
        f"{counted(summary.drafts_stopped, 'draft')} stopped" if summary.drafts_stopped else "",
        counted(summary.faults, "fault"),
    ]
    models = ", ".join(dict.fromkeys(review.model for review in history.reviews if review.model != CUE))
    line = ", ".join(filter(None, counts))
    return f"{line}; memory agent: {models}{_spent(history.usage)}" if models else line


def _spent(usage: Usage) -> str:
    extra = usage.extra_agent_calls
    held = f"\n{counted(extra, 'extra call')} of the agent" if extra else ""
    if not usage.calls:
        return held
    tokens = f"{usage.fresh_tokens:,} fresh, {usage.cached_tokens:,} cached, {usage.output_tokens:,} output"
    cost = "price unknown" if usage.cost is None else f"${usage.cost:.4f}"
    waited = f"; the agent waited {usage.waited_seconds:.1f} s" if usage.waited_seconds else ""
    return f"\n{counted(usage.calls, 'call')}; tokens: {tokens}; {cost}{waited}{held}"
