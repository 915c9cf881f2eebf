"""Erase one fact from a scope: its entry, and its words and distinctive values wherever they stand."""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from sqlalchemy import Connection, select

from .._support.blanking import Blanker
from .._support.distinctive import distinctive_values, is_plain_word
from .._support.terms import keywords
from .._support.text import squeeze
from ..errors import StoreError
from ..memory.bank import Entry, Operation
from ..run import COMMAND_ARGUMENTS, UNNAMED
from . import erased, lasting, muting, rows, tombstones
from .scrubbing import Scrubber, StoredRun, blanker_of, name_saved, runs_of
from .tables import runs, steps


class Forgotten(NamedTuple):
    """What `forget` has changed."""

    versions: list[Entry]
    values: list[str]
    common: list[str]  # the words that were not erased, because the scope uses them elsewhere too
    steps: int
    reviews: int
    others: list[Entry]  # the other live entries that hold some of the words, as they were
    blank: Callable[[str], str]  # takes the erased words out of a text


def forget(
    db: Connection, scope: str, key: str, also: Collection[str] = (), *, in_others: bool = False
) -> Forgotten:
    """Erase every version of a key, with its words and distinctive values.

    The words in `also` are erased too. Other live entries stay as they are, unless `in_others` is true.
    """

    def named(entry: Entry) -> bool:
        return lasting.stands_for(key, entry.name)

    def names_it(operation: Operation) -> bool:
        name = operation.deleted or name_saved(operation)
        return bool(name) and lasting.stands_for(key, name)

    erased.advance_version(db, scope)
    held, stored = runs_of(db, scope), lasting.of_key(db, scope, key)
    operations = [operation for run in held for operation in run.operations]
    saved = {(op.saved.name, op.saved.version): op.saved for op in operations if op.saved and named(op.saved)}
    if not (versions := [version.entry for version in stored] or [*saved.values()]) and not also:
        raise StoreError(f"the scope {scope!r} has no entry {key!r}; `memagent bank list` shows its keys")
    # A save that changed nothing made no version, but its quote states the fact too and must be erased.
    said = [*map(vars, versions), *(op.arguments for op in operations if name_saved(op) and names_it(op))]
    sentences = {str(fields.get(name, "")) for fields in said for name in ("quote", "content")}
    whole = "\n".join(map(squeeze, sentences))

    def gone(entry: Entry) -> bool:
        """Say whether an entry is the forgotten one, or a piece of its words that a reminder quoted."""
        return named(entry) or (entry.key.startswith("quote-") and squeeze(entry.quote) in whole)

    lasting.drop(db, [version.id for version in stored])
    values, others = _values_of(db, scope, sentences), lasting.versions(db, scope)
    elsewhere = [*(_text_of(version.entry) for version in others if version.live), *_system_prompts(held)]
    common = _used_elsewhere(sentences | values, elsewhere) - {*also}
    # With `in_others`, the entry's whole text is erased from other entries even if it is one common word.
    in_entries = blanker_of([*sentences, *values - common, *also])
    blanker = in_entries if in_others else blanker_of([*(sentences | values) - common, *also])
    others = [version for version in others if in_entries.finds(_text_of(version.entry))]
    live = [version.entry for version in others if version.live]
    spared = [] if in_others else live

    scrubber = Scrubber(gone, names_it, blanker, {(entry.key, entry.quote) for entry in spared})
    scrubber.rename(version.entry for version in others)
    scrubber.rename({*(op.saved for op in operations if op.saved), *(e for run in held for e in run.cited)})
    scrubber.entries(db, scope, others)
    muted = {mute.key for mute in muting.of_scope(db, scope) if mute.key == key or blanker.finds(mute.words)}
    muting.remove(db, scope, muted - {entry.key for entry in spared})
    changed = _scrub_runs(db, held, scrubber, blanker)
    shown = _without_parts({value for value in values - common if value in " ".join(sentences)} | {*also})
    return Forgotten(versions, shown, _without_parts(common), *changed, live, in_entries)


def _used_elsewhere(values: set[str], texts: list[str]) -> set[str]:
    """Return the values that are single words and that these texts also use outside any longer value."""
    longer = Blanker(value for value in values if not is_plain_word(value))
    words = {word: Blanker([word]) for word in values if is_plain_word(word)}
    return {word for word, alone in words.items() if any(word in t and alone.finds(longer(t)) for t in texts)}


def _values_of(db: Connection, scope: str, sentences: Collection[str]) -> set[str]:
    """Return the distinctive values of some sentences, and any phrase in them that a call was given."""
    values = {value for sentence in sentences for value in distinctive_values(sentence)}
    said, known = " ".join(" ".join(sentences).casefold().split()), {value.casefold() for value in values}
    stored = db.scalars(
        select(steps.c.turns).join(runs, runs.c.id == steps.c.run_id).where(runs.c.scope == scope)
    )
    given = {
        text for turns in stored for call in turns[0].get("calls", ()) for text in _texts_in(call["input"])
    }
    return values | {
        text
        for text in given
        if text.casefold() in known
        or (text.casefold() in said and len(keywords(text)) > 1 and "/" not in text)
    }


def _texts_in(value: object) -> Iterator[str]:
    """Yield the texts among a call's arguments.

    Commands are left out, so that forgetting a rule about a command does not erase each use of the command.
    """
    if isinstance(value, str):
        yield value.strip()
    elif isinstance(value, dict):
        yield from _texts_in(
            [item for name, item in value.items() if name not in (UNNAMED, *COMMAND_ARGUMENTS)]
        )
    elif isinstance(value, list):
        yield from chain(*map(_texts_in, value))


def _without_parts(values: set[str]) -> list[str]:
    """Return values for display: each once, whatever its case, and none that is part of another."""
    spelled = {value.casefold(): value for value in sorted(values, key=str.istitle)}
    return sorted(
        value
        for folded, value in spelled.items()
        if not any(folded in other for other in spelled.keys() - {folded})
    )


def _text_of(entry: Entry) -> str:
    return f"{entry.content}\n{entry.quote}\n{entry.cue}\n{entry.context}"


def _system_prompts(held: Iterable[StoredRun]) -> set[str]:
    return {turn["text"] for run in held for turn in run.row.opening if turn["source"] == "system"}


def _scrub_runs(
    db: Connection, held: list[StoredRun], scrubber: Scrubber, blanker: Blanker
) -> tuple[int, int]:
    """Take the erased words out of these runs, and return how many steps and reviews changed.

    Each run that held the words gets a tombstone, and so do its forks.
    """
    changed_steps, changed_reviews, knew = 0, 0, set[str]()
    for run in sorted(held, key=lambda run: run.row.started):
        turns, count = scrubber.steps(db, run.row), scrubber.reviews(db, run)
        changed_steps, changed_reviews = (
            changed_steps + len({turn.step for turn in turns}),
            changed_reviews + count,
        )
        if turns or count or run.row.parent in knew:
            knew.add(run.row.id)
            tombstones.after_forget(db, rows.to_run(run.row), blanker, turns)
    return changed_steps, changed_reviews
