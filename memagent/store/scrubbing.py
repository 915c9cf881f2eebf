"""Rewrite what a scope's runs have stored, so that none of it reveals the entries that were erased."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from sqlalchemy import Connection, Row, select, update

from .._support.blanking import FORGOTTEN, Blanker
from .._support.terms import keywords
from .._support.text import digest
from ..memory.bank import Entry, Operation
from ..memory.history import Review
from ..memory.reminder import Reminder
from ..run import Call
from . import index, lasting, rows
from .tables import entries, passages, pins, reviews, runs, steps
from .tombstones import Placed

# Only these fields of a stored row hold a run's words. The others hold values that our code reads, and must
# not be blanked.
_TEXTS = {
    "text",
    "arguments",
    "content",
    "quote",
    "status",
    "cue",
    "context",
    "refused",
    "fault",
    "feedback_note",
}


@dataclass(frozen=True)
class StoredRun:
    """A run without its steps."""

    row: Row[Any]
    inherited: tuple[Operation, ...]
    reviews: list[Review]

    @property
    def operations(self) -> list[Operation]:
        return [*self.inherited, *(operation for review in self.reviews for operation in review.operations)]

    @property
    def cited(self) -> list[Entry]:
        return [entry for review in self.reviews if review.reminder for entry in review.reminder.entries]


def stored_run(db: Connection, row: Row[Any]) -> StoredRun:
    done = db.execute(select(reviews).where(reviews.c.run_id == row.id)).mappings()
    return StoredRun(row, rows.to_operations(row.inherited), [*map(rows.to_review, done)])


def runs_of(db: Connection, scope: str) -> list[StoredRun]:
    return [stored_run(db, row) for row in db.execute(select(runs).where(runs.c.scope == scope)).all()]


@dataclass
class Scrubber:
    """Take erased entries and their words out of stored entries, steps and reviews.

    `gone` says whether an entry was erased, and `blank` takes the erased words out of a text.
    """

    gone: Callable[[Entry], bool]
    names_gone: Callable[[Operation], bool]  # whether an operation that saved nothing names an erased entry
    blank: Callable[[str], str] = str
    spared: Collection[tuple[str, str]] = ()  # the key and the quote of each entry that is to stay as it is
    _renamed: dict[str, str] = field(default_factory=dict)

    def rename(self, held: Iterable[Entry]) -> None:
        """Choose a new key for each entry whose key contains an erased word."""
        for entry in (entry for entry in held if (entry.key, entry.quote) not in self.spared):
            said = f"{entry.content}\n{entry.quote}"
            lost = set(keywords(said)) - set(keywords(left)) if (left := self.blank(said)) != said else set()
            if lost.intersection(keywords(entry.key)):
                kind = "".join(re.findall(r"^(?:rule|failed|quote)-", entry.key))
                self._renamed[entry.key] = f"{kind}forgotten-{digest(entry.key)[:4]}"

    def entries(self, db: Connection, scope: str, versions: Iterable[lasting.Version]) -> None:
        for id, entry, live in versions:
            if (clean := self._scrubbed(vars(entry))) != vars(entry):
                db.execute(update(entries).where(entries.c.id == id).values(entry=clean, key=clean["key"]))
                index.remove(db, passages.c.entry_id == id)
                if live:
                    index.add_entry(db, scope, id, Entry(**clean))

    def steps(self, db: Connection, run: Row[Any]) -> list[Placed]:
        """Scrub a run's steps, and return the old form of the turns that changed.

        The steps that a fork shares are scrubbed with its parent.
        """
        held = db.execute(select(steps.c.number, steps.c.at, steps.c.turns).where(steps.c.run_id == run.id))
        changed: list[Placed] = []
        for number, at, stored in [(0, run.started, run.opening), *held]:
            if (clean := self._scrubbed(stored)) == stored:
                continue
            old_turns = rows.to_turns(old for old, new in zip(stored, clean, strict=True) if old != new)
            changed += (Placed(turn, number) for turn in old_turns)
            if number:
                step = update(steps).where(steps.c.run_id == run.id, steps.c.number == number)
                db.execute(step.values(turns=clean))
            else:
                db.execute(update(runs).where(runs.c.id == run.id).values(opening=clean))
            if index.holds_step(db, run.id, number):  # a read-only run's steps are not searched
                index.add_step(db, run.scope, run.id, number, at, rows.to_turns(clean))
        return changed

    def reviews(self, db: Connection, run: StoredRun) -> int:
        """Scrub a run's reviews, drafts, inherited operations and pins. Return how many reviews changed."""
        # The memory agent writes a status in its own words, which blanking would miss. So a run that knew the
        # fact loses all its status updates.
        knew = any(map(self._about, run.operations)) or any(map(self.gone, run.cited))
        changed: list[str] = []
        count = 0
        for review in run.reviews:
            clean = self._scrubbed(rows.from_review(self._review(review, knew)))
            if clean != rows.from_review(review):
                db.execute(update(reviews).where(reviews.c.id == review.id).values(clean))
                count += 1
            if review.reminder and review.reminder != rows.to_review(clean).reminder:
                changed.append(review.reminder.text)
        if run.inherited:
            inherited = self._scrubbed([*map(asdict, self._kept(run.inherited, knew))])
            db.execute(update(runs).where(runs.c.id == run.row.id).values(inherited=inherited))
        # A pin must be sent unchanged or not at all, so its whole note is erased. A request then leaves out
        # the signed thinking that depended on the note.
        for id, note in db.execute(select(pins.c.id, pins.c.note).where(pins.c.run_id == run.row.id)).all():
            if self.blank(note) != note or any(text in note for text in changed):
                db.execute(update(pins).where(pins.c.id == id).values(note=""))
        return count

    def _review(self, review: Review, knew: bool) -> Review:
        operations, reminder = self._kept(review.operations, knew), review.reminder
        if reminder and (lost := [*filter(self.gone, reminder.entries)]):
            left = tuple(entry for entry in reminder.entries if entry not in lost)
            reminder = Reminder(_without(self.blank(reminder.text), lost, left) if left else FORGOTTEN, left)
            decision = {"text": reminder.text, "keys": reminder.keys}
            operations = tuple(
                replace(op, arguments=decision) if op.tool == "remind" else op for op in operations
            )
        # A policy's reason for silence may quote the run. A reason of one word is left alone, because it is
        # one of our constants and code compares it.
        silence = self.blank(review.silence) if " " in review.silence else review.silence
        return replace(review, operations=operations, reminder=reminder, silence=silence)

    def _about(self, operation: Operation) -> bool:
        return self.gone(operation.saved) if operation.saved else self.names_gone(operation)

    def _kept(self, operations: Iterable[Operation], knew: bool) -> tuple[Operation, ...]:
        return tuple(
            op for op in operations if not (self._about(op) or (knew and op.tool == "memory_update_status"))
        )

    def _scrubbed(self, value: Any, is_text: bool = False) -> Any:
        if isinstance(value, dict):
            if (str(value.get("key")), str(value.get("quote"))) in self.spared:
                return value
            # A call is blanked in its formatted text, since quotes were taken from that.
            if "input" in value and not is_text:
                return rows.from_call(Call(**value).rewrite(self.blank))
            return {name: self._scrubbed(item, is_text or name in _TEXTS) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(self._scrubbed(item, is_text) for item in value)
        if not isinstance(value, str):
            return value
        return self._renamed.get(value) or (self.blank(value) if is_text else value)


def blanker_of(texts: Iterable[str]) -> Blanker:
    """Return a Blanker for these texts, and for their parts before and inside a tool call.

    A quote can run from a reply's text into a call, and the two are stored in separate fields.
    """
    parts = (part for text in texts for part in (text, *re.split(r"(?m)^[\w.-]+\(|\)$", text)))
    return Blanker(parts)


def _without(text: str, lost: Sequence[Entry], left: Collection[Entry]) -> str:
    """Return a reminder's text without the `lost` entries.

    A reminder may rephrase its entries, so every word that only the lost entries have is blanked too.
    """

    def words_of(some: Iterable[Entry]) -> set[str]:
        return {word for entry in some for word in keywords(f"{entry.content} {entry.quote}")}

    only_lost = words_of(lost) - words_of(left)
    text = blanker_of(words for entry in lost for words in (entry.quote, entry.content))(text)
    text = re.sub(
        r"[^\s.,;:!?\"'()，。、]+",
        lambda word: FORGOTTEN if only_lost.intersection(keywords(word[0])) else word[0],
        text,
    )
    return re.sub(rf"{re.escape(FORGOTTEN)}(?:\s*{re.escape(FORGOTTEN)})+", FORGOTTEN, text)


def name_saved(operation: Operation) -> str:
    """Return the name under which an operation tried to save an entry, or "" if it is no save."""
    key, context = operation.arguments.get("key"), operation.arguments.get("context")
    return (f"{key}@{context}" if context else str(key)) if operation.tool.startswith("memory_save") else ""
