"""Score a memory system on LongMemEval's format, with no judge.

The labels stay here: the system is given only the turns, their dates and the question.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Annotated, Literal, NamedTuple, Protocol, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, model_validator

from .._support.faults import first_problem
from .._support.masking import storable
from .._support.text import squeeze
from ..errors import MemagentError
from ..memory.bank import Entry
from ..recordings.decoding import read_records
from ..run import Passage, Turn
from ..sidecar import Sidecar
from ..store import lasting
from .rivals import bm25

DEPTHS = (1, 5, 10)
_SCOPE = "longmemeval"


class SessionMessage(BaseModel):
    role: Literal["user", "assistant"]
    content: Annotated[str, AfterValidator(storable)]
    has_answer: bool = False

    @property
    def is_evidence(self) -> bool:
        return self.has_answer and bool(self.content.strip())

    @property
    def turn(self) -> Turn:
        return Turn("user" if self.role == "user" else "agent", self.content)


class Instance(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)  # some answers are numbers

    question_id: str
    question: str
    answer: str
    haystack_dates: list[str]
    haystack_sessions: list[list[SessionMessage]]

    @model_validator(mode="after")
    def _each_session_has_a_date(self) -> Self:
        if (dates := len(self.haystack_dates)) != (sessions := len(self.haystack_sessions)):
            raise ValueError(f"{dates} haystack_dates for {sessions} haystack_sessions")
        return self

    @property
    def scorable(self) -> bool:
        """An abstention question asks for what was never said."""
        marked = any(message.is_evidence for session in self.haystack_sessions for message in session)
        return marked and not self.question_id.endswith("_abs")

    @property
    def sessions(self) -> list[tuple[str, list[SessionMessage]]]:
        """The oldest first, if the dates begin with the year: the oracle file is not sorted."""
        dated = list(zip(self.haystack_dates, self.haystack_sessions, strict=True))
        sortable = all(date[:4].isdigit() and date[4:5] in ("/", "-") for date in self.haystack_dates)
        return sorted(dated, key=lambda pair: pair[0]) if sortable else dated


class System(Protocol):
    sidecar: Sidecar

    def learn(self, scope: str, turns: Iterable[Turn], *, when: str = "") -> str: ...

    def search(self, scope: str, query: str, limit: int) -> list[Entry | Passage]: ...

    def forget(self, scope: str) -> None: ...


class Text(NamedTuple):
    """What is stored or found: `words` are from a turn of `run`, and `shown` is all that it says."""

    run: str
    source: str
    words: str
    shown: str

    @classmethod
    def of(cls, item: Entry | Passage) -> "Text":
        if isinstance(item, Entry):
            return cls(item.run, item.source, item.quote, f"{item.content} {item.quote}")
        return cls(item.run, item.source, item.text, item.text)

    def holds(self, evidence: "Text", answer: str) -> bool:
        """Part of the right turn is not enough if the answer stands in another part."""
        answer = squeeze(answer).casefold()
        lost = answer in squeeze(evidence.words).casefold() and answer not in squeeze(self.shown).casefold()
        words = squeeze(self.words)
        return self[:2] == evidence[:2] and bool(words) and words in squeeze(evidence.words) and not lost


class EvidenceRanks(NamedTuple):
    """For each evidence turn of one question: whether it is stored, and its rank if it comes back."""

    kept: list[bool]
    ranks: list[int | None]


def read(path: Path) -> list[Instance]:
    """Read a file that holds a JSON list of instances, or one on each line."""
    items = [item for _, item in read_records(path)]
    return [_instance(item, f"{path}, question {number}") for number, item in enumerate(items, 1)]


def _instance(item: object, place: str) -> Instance:
    try:
        return Instance.model_validate(item)
    except ValidationError as error:
        cause = first_problem(error) if isinstance(item, dict) else "not an object"
        raise MemagentError(f"{place}: {cause}") from None


def score(instance: Instance, system: System) -> dict[str, EvidenceRanks]:
    """The outcome for memagent, for its entries alone, and for BM25 on the whole turns."""
    system.forget(_SCOPE)
    turns, evidence, stored = [], [], []
    for date, session in instance.sessions:
        run = system.learn(_SCOPE, [message.turn for message in session], when=date)
        for message in session:
            turns.append(turn := Text(run, message.turn.source, message.content, message.content))
            evidence += [turn] * message.is_evidence
        history = system.sidecar.store.history(run)
        steps = history.run.steps if history else []
        stored += [Text(run, turn.source, turn.text, turn.text) for step in steps for turn in step.turns]
    with system.sidecar.store.database.transaction() as db:
        entries = [Text.of(version.entry) for version in lasting.versions(db, _SCOPE) if version.live]

    def outcome(kept: Sequence[Text], found: Sequence[Text]) -> EvidenceRanks:
        ranks = [_rank(turn, instance.answer, found[: max(DEPTHS)]) for turn in evidence]
        return EvidenceRanks([_rank(turn, instance.answer, kept) is not None for turn in evidence], ranks)

    found = system.search(_SCOPE, instance.question, 2 * max(DEPTHS))  # deep enough for either kind alone
    texts = dict.fromkeys(bm25(instance.question, [turn.words for turn in turns])[: max(DEPTHS)])
    return {
        "memagent": outcome([*entries, *stored], [*map(Text.of, found)]),
        "entries": outcome(entries, [Text.of(hit) for hit in found if isinstance(hit, Entry)]),
        "bm25": outcome(turns, [turn for text in texts for turn in turns if turn.words == text]),
    }


def figures(outcomes: Sequence[EvidenceRanks]) -> dict[str, float]:
    """Each question weighs the same, however many evidence turns it has."""
    shares = {"faithfulness": [fmean(kept) for kept, _ in outcomes]}
    for depth in DEPTHS:
        shares[f"recall@{depth}"] = [fmean(bool(r and r <= depth) for r in ranks) for _, ranks in outcomes]
    shares["mrr"] = [fmean(1 / rank if rank else 0 for rank in ranks) for _, ranks in outcomes]
    return {name: fmean(values) for name, values in shares.items()}


def _rank(evidence: Text, answer: str, texts: Sequence[Text]) -> int | None:
    return next((rank for rank, text in enumerate(texts, 1) if text.holds(evidence, answer)), None)
