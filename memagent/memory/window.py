"""What the memory agent reads, in blocks that grow at their end, so that providers can cache them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

from .._support.text import clip
from .._support.tokens import count_tokens
from ..run import Passage, Turn
from . import show
from .bank import Bank, Operation
from .cutting import cut
from .draft_evidence import results_for
from .evidence import Evidence, full_text
from .relevance import Index, query_for
from .schedule import Schedule

BANK_TOKENS = 2000  # the budget for entries other than requirements, which are always shown
_MORE_TOKENS = 150  # the budget for further entries that new steps make relevant
_MOST_GROWTH = 120_000  # characters after the opening, beyond which the window starts anew
_LONGEST_KEPT_DRAFT = 3000  # A draft with more characters is replaced by its step, which is shortened.
_MATCHES, _MATCHES_FOR_DRAFT, _LEAST_RARITY = 2, 6, 1.0


@dataclass(frozen=True)
class Window:
    """The opening, one line for each earlier action, the bank, and steps `first` to `last` in full."""

    blocks: tuple[str, ...] = ()
    first: int = 1
    last: int = 0
    # These are the names of the entries and the texts of the passages in the window.
    shown: frozenset[str] = frozenset()
    draft_at: int = 0  # the block that holds the draft of the next step, if any

    @property
    def shared(self) -> set[int]:
        """The indexes of the blocks that end a prefix which a later prompt is likely to share."""
        last = len(self.blocks) - 1
        if not self.draft_at:
            return {0, last}
        return {0, self.draft_at - 1, last if len(self.blocks[self.draft_at]) <= _LONGEST_KEPT_DRAFT else 0}

    def slide(
        self, evidence: Evidence, bank: Bank, index: Index, schedule: Schedule, draft: Turn | None
    ) -> "Window":
        """Return the window moved on to the newest step, with all unread steps and what a search finds."""
        run, last = evidence.run, evidence.steps
        grows = bool(schedule.strides and self.blocks)
        grows = grows and last - self.first < schedule.most_windows * schedule.window
        grows = grows and sum(map(len, self.blocks[1:])) < _MOST_GROWTH
        first = max(1, min(evidence.unread.start, last - schedule.window + 1))
        old = self._without_stale_draft(evidence) if grows else Window(first=first, last=first - 1)
        new = range(old.last + 1, last + 1)
        results = results_for(draft, run, last, old._shows) if draft and schedule.sees_more else []
        # If such a result belongs to a new step, that step shows it whole, so that it is paid for only once.
        whole = {turn.text for n in new for turn in run.turns(n)} & {result.text for result in results}

        def shorten(text: str, limit: int) -> str:
            return text.strip() if text in whole else (cut if schedule.sees_more else clip)(text, limit)

        sent = dict(evidence.reminders[-2 * (len(new) + 1) :])
        drafted = new.start if old.draft_at else 0
        steps = [show.step(run, n, sent.get(n), shorten, drafted=n == drafted) for n in new]
        if grows:
            names = old._newly_relevant(bank, index, "".join(steps))
            blocks = (*old.blocks, *steps, *([show.more_of_bank(bank, names)] if names else []))
        else:
            names = _choose(bank, index, "".join([run.task, *steps]))
            start = show.start(run, evidence.tools if schedule.sees_more else (), shorten)
            blocks = (start, show.earlier_steps(run, first) + show.whole_bank(bank, names), *steps)
        window = Window(blocks, old.first, last, old.shown.union(names, whole))
        window = window.showing(bank, (), results, run.id)
        return window.showing(
            bank, (), window._matches(evidence, draft) if schedule.sees_more else (), run.id
        )

    def showing(self, bank: Bank, names: Sequence[str], passages: Sequence[Passage], run_id: str) -> "Window":
        """Return the window with these entries and passages appended, unless it shows them already."""
        names = [name for name in names if name in bank.live and name not in self.shown]
        quotes = [entry.quote for entry in bank.cited(names)]
        new = [p for p in passages if p.text not in self.shown and p.text not in quotes]
        blocks = [show.more_of_bank(bank, names)] * bool(names) + [show.found(new, run_id)] * bool(new)
        shown = self.shown.union(names, (passage.text for passage in new))
        return replace(self, blocks=(*self.blocks, *blocks), shown=shown)

    def checking(self, draft: Turn) -> "Window":
        return replace(
            self, blocks=(*self.blocks, show.draft(draft, self.last + 1)), draft_at=len(self.blocks)
        )

    def noting(self, operations: Sequence[Operation]) -> "Window":
        """Append what a review did, so that the bank shown above need not be rewritten."""
        if not (self.blocks and (block := show.changes(operations))):
            return self
        saved = {operation.saved.name for operation in operations if operation.saved}
        return replace(self, blocks=(*self.blocks, block), shown=self.shown | saved)

    def _without_stale_draft(self, evidence: Evidence) -> "Window":
        """Return the window without its draft, unless that is short and has become the next step."""
        if not (at := self.draft_at):
            return self
        number, block = self.last + 1, self.blocks[at]
        taken = number <= evidence.steps and show.draft(evidence.run.turns(number)[0], number) == block
        if taken and len(block) <= _LONGEST_KEPT_DRAFT:
            return self
        return replace(self, blocks=(*self.blocks[:at], *self.blocks[at + 1 :]), draft_at=0)

    def _newly_relevant(self, bank: Bank, index: Index, text: str) -> list[str]:
        if bank.live.keys() <= self.shown:
            return []
        return _within(
            _MORE_TOKENS, bank, (name for name in index.relevant(bank, text) if name not in self.shown)
        )

    def _shows(self, result: Passage) -> bool:
        in_full = result.step >= self.first and len(result.text.strip()) <= show.LIMITS[result.source]
        return in_full or result.text in self.shown

    def _matches(self, evidence: Evidence, draft: Turn | None) -> list[Passage]:
        """Return the passages outside the window that bear on the draft, or else on the unread steps."""
        if draft:
            query, most = f"{evidence.last_words}\n{full_text(draft)}", _MATCHES_FOR_DRAFT
        elif self.first > 1:
            query, most = query_for(evidence.run, evidence.unread), _MATCHES
        else:
            return []
        hits = (hit.passage for hit in evidence.search(query) if hit.rarity >= _LEAST_RARITY)
        # The unread steps are left out, since the query was made of them and they would match it best.
        best = islice((passage for passage in hits if draft or passage.step not in evidence.unread), most)
        unseen = (passage for passage in best if not any(passage.text in block for block in self.blocks))
        return sorted(unseen, key=lambda passage: passage.step)


def _choose(bank: Bank, index: Index, text: str) -> list[str]:
    """Return the names of the entries to show: requirements, those that bear on `text`, and the newest."""
    always = dict.fromkeys(index.binding(bank))
    others = (name for name in chain(index.relevant(bank, text), reversed(bank.live)) if name not in always)
    return [*always, *sorted(_within(BANK_TOKENS, bank, others), key=lambda name: bank.live[name][-1].step)]


def _within(tokens: int, bank: Bank, names: Iterable[str]) -> list[str]:
    chosen: dict[str, None] = {}
    for name in names:
        if name not in chosen:
            if tokens <= 0:
                break
            tokens -= sum(count_tokens(show.entry(entry)) for entry in bank.live[name])
            chosen[name] = None
    return list(chosen)
