"""What `--json` prints and `on_review` gets. These fields are public: add to them, and never rename one."""

from dataclasses import asdict

from .memory.bank import Entry
from .memory.evidence import full_text
from .memory.history import History as History
from .memory.history import Review, Summary
from .memory.reminder import Reminder
from .run import Passage
from .wire.shapes import Json


def entry(entry: Entry) -> Json:
    return asdict(entry)


def run(history: History) -> Json:
    return {
        "run": history.run.id,
        "name": history.run.name,
        "scope": history.run.scope,
        "agent_steps": len(history.run.steps),
        "reviews": history.review_count,
        "held_out": history.run.held_out,
        "passed": history.passed,
        "faults": len(history.faults),
        "usage": asdict(history.usage),
        "reminders": _reminders(history.reminders),
        "shadow_reminders": _reminders(history.shadow_reminders),
        "entries": [entry(live) for live in history.bank],
    }


def run_with_timeline(history: History) -> Json:
    return run(history) | {"timeline": [*map(review, history.reviews)]}


def review(review: Review) -> Json:
    return {
        "before_step": review.before_step,
        "model": review.model,
        "operations": [
            {"tool": done.tool, "arguments": done.arguments, "refused": done.refused}
            for done in review.operations
        ],
        "reminder": review.reminder and review.reminder.text,
        "keys": review.reminder.keys if review.reminder else [],
        "silence": review.why_silent,
        "fault": review.fault,
        "cause": review.cause,
        "draft": review.draft and full_text(review.draft).strip(),
        "stopped": review.stopped,
        "reaction": review.reaction,
        "feedback": review.feedback,
        "feedback_note": review.feedback_note,
        "usage": asdict(review.usage),
    }


def summary(summary: Summary) -> Json:
    return {
        "run": summary.run.id,
        "name": summary.run.name,
        "scope": summary.run.scope,
        "started": summary.started,
        "agent_steps": summary.steps,
        "reviews": summary.reviews,
        "reminders": summary.reminders,
        "shadow_reminders": summary.shadow_reminders,
        "drafts_stopped": summary.drafts_stopped,
        "held_out": summary.run.held_out,
        "passed": summary.passed,
        "faults": summary.faults,
        "usage": asdict(summary.usage),
    }


def passage(passage: Passage) -> Json:
    fields = passage._asdict()
    return {"kind": "step", "content": fields.pop("text")} | fields


def _reminders(reminders: list[tuple[int, Reminder]]) -> list[Json]:
    return [{"before_step": step, "text": said.text, "keys": said.keys} for step, said in reminders]
