"""The rivals of the memory agent. Some put raw earlier steps back, and some have a model write for them."""

import re
import sqlite3
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace

from .._support import templates
from .._support.terms import keywords
from .._support.text import clip
from .._support.usage import Usage
from ..memory.agent import Answer, Question
from ..memory.evidence import full_text
from ..memory.tools import ToolCall
from ..models.language import LanguageModel
from ..run import Run

Rank = Callable[[str, Sequence[str]], list[str]]  # a query and texts; those that match, the best first

_TOP = 3
_STEP_LENGTH = 1600
_WRITERS_STEP_LENGTH = 2400
_REFLECT_BEYOND = 2000  # characters of observations


def speak(text: str) -> Answer:
    """Answer with a reminder that cites nothing, or stay silent if there is nothing to say."""
    return Answer(
        [ToolCall("remind", {"text": text, "keys": []}) if text.strip() else ToolCall("stay_silent", {})]
    )


class Rival:
    """Sees each run of its trial. On the `paper` schedule it is asked to update, and then to decide."""

    name = "rival"

    def __init__(self) -> None:
        self.runs: dict[str, Run] = {}

    def answer(self, question: Question) -> Answer:
        self.runs[question.evidence.run.id] = question.evidence.run
        return self.decide(question) if question.ask == "decide" else self.update(question)

    def update(self, question: Question) -> Answer:
        return Answer([])

    def decide(self, question: Question) -> Answer:
        return speak("")

    def kept(self) -> str | None:
        """All that it could have recalled; None if it is not meant to recall."""
        return "\n".join(text for run in self.runs.values() for text in texts_of(run))

    def out_of_sight(self, question: Question) -> list[str]:
        """The steps of earlier runs, and those of this one that the agent's context has dropped."""
        now = question.evidence.run
        earlier = [text for run in self.runs.values() if run is not now for text in texts_of(run)]
        first = len(now.steps) + 1  # an agent keeps its newest steps, so an older look-alike proves nothing
        while first > 1 and _in_sight(question, first - 1):
            first -= 1
        return [*earlier, *texts_of(now)[_in_sight(question, 0) : first]]


def _in_sight(question: Question, step: int) -> bool:
    turns = question.evidence.run.turns(step)
    words = [word for turn in turns for call in turn.calls for word in re.findall(r"\w+", call.arguments)[:8]]
    return all(map(question.in_context, [*(turn.text for turn in turns), *words]))


class WholeHistory(Rival):
    def decide(self, question: Question) -> Answer:
        return speak("\n".join(self.out_of_sight(question)))


class Retrieval(Rival):
    def __init__(self, rank: Rank) -> None:
        super().__init__()
        self._rank = rank

    def decide(self, question: Question) -> Answer:
        texts = self.out_of_sight(question)
        found = self._rank(newest(question), texts)[:_TOP] if texts else []
        return speak("\n".join(clip(text, _STEP_LENGTH) for text in sorted(found, key=texts.index)))


class NearestRun(Rival):
    def kept(self) -> str:
        return "\n".join(text for run in list(self.runs.values())[:-1] for text in texts_of(run))

    def decide(self, question: Question) -> Answer:
        now = question.evidence.run
        earlier = ["\n".join(texts_of(run)) for run in self.runs.values() if run is not now]
        return speak("".join(bm25(f"{now.task}\n{newest(question)}", earlier)[:1]))


def text_of(run: Run, step: int) -> str:
    return " | ".join(
        f"{turn.source}: {full_text(turn).strip()}" for turn in run.turns(step) if turn.source != "system"
    )


def texts_of(run: Run) -> list[str]:
    return [text_of(run, step) for step in range(len(run.steps) + 1)]


def newest(question: Question) -> str:
    """The query: the last step, or the task if there is none yet."""
    turns = question.evidence.run.turns(question.evidence.steps)
    return "\n".join(clip(full_text(turn), _STEP_LENGTH) for turn in turns if turn.source != "system")


def rarest_words(query: str, texts: Sequence[str]) -> list[str]:
    """The texts that hold the query's two rarest words: both before one, then the newest first."""
    words = [set(keywords(text)) for text in texts]
    counts = Counter(word for held in words for word in held)
    rarest = set(sorted((word for word in keywords(query) if counts[word]), key=counts.__getitem__)[:2])
    ranked = sorted(((len(rarest & held), number) for number, held in enumerate(words)), reverse=True)
    return [texts[number] for shared, number in ranked if shared]


def bm25(query: str, texts: Sequence[str]) -> list[str]:
    if not (words := keywords(query)):
        return []
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE steps USING fts5(words, tokenize=ascii)")
        db.executemany(
            "INSERT INTO steps (rowid, words) VALUES (?, ?)", enumerate(" ".join(keywords(t)) for t in texts)
        )
        found = db.execute(
            "SELECT rowid FROM steps(?) ORDER BY rank, rowid DESC", [" OR ".join(f'"{w}"' for w in words)]
        )
        return [texts[number] for (number,) in found]


def by_meaning(embedder: str) -> Rank:
    from ..store import embedding

    def rank(query: str, texts: Sequence[str]) -> list[str]:
        vectors = embedding.load(embedder).embed([query, *texts])
        return [texts[number] for number in (-(vectors[1:] @ vectors[0])).argsort()]

    return rank


def hybrid(embedder: str) -> Rank:
    from ..store.search import fused

    return lambda query, texts: fused(bm25(query, texts), by_meaning(embedder)(query, texts))


class WritingRival(Rival):
    """Has a model write for it. Each subclass follows another system's idea, with prompts of our own."""

    def __init__(self, model: LanguageModel) -> None:
        super().__init__()
        self._model, self.name = model, model.name
        self._spent = Usage()
        self.text = ""

    def answer(self, question: Question) -> Answer:
        answer = super().answer(question)
        spent, self._spent = self._spent, Usage()
        return replace(answer, usage=spent)

    def write(self, role: str, *texts: str) -> str:
        completion = self._model.say(templates.render(f"rivals/{role}"), "\n\n".join(texts))
        self._spent += completion.usage
        text = completion.reply.text.rpartition("</think>")[2].strip()
        return "" if text.strip(".").upper() == "NONE" else text

    def unread(self, question: Question) -> str:
        return "\n".join(
            clip(text_of(question.evidence.run, step), _WRITERS_STEP_LENGTH) for step in question.unread
        )


class Advisor(WritingRival):
    """Sees the window and keeps nothing."""

    def kept(self) -> str:
        return ""

    def decide(self, question: Question) -> Answer:
        return speak(self.write("advisor", *question.window.blocks))


class NotesFile(WritingRival):
    def update(self, question: Question) -> Answer:
        self.text = (
            self.write("notes", f"The file:\n{self.text}", f"The steps:\n{self.unread(question)}")
            or self.text
        )
        return Answer([])

    def decide(self, question: Question) -> Answer:
        return speak(self.text)

    def kept(self) -> str:
        return self.text


class RunningSummary(NotesFile):
    """An observer appends, and a reflector condenses when that grows long: the idea of Mastra's memory."""

    def update(self, question: Question) -> Answer:
        self.text = "\n".join(filter(None, [self.text, self.write("observer", self.unread(question))]))
        if len(self.text) > _REFLECT_BEYOND:
            self.text = self.write("reflector", self.text) or self.text
        return Answer([])


class HistorySearch(WritingRival):
    """Keeps the raw history, and researches it at the moment of need: the idea of GAM."""

    def decide(self, question: Question) -> Answer:
        texts, now = self.out_of_sight(question), newest(question)
        found = bm25(self.write("searcher", now), texts)[:5] if texts else []
        hits = "\n".join(clip(text, _WRITERS_STEP_LENGTH) for text in sorted(found, key=texts.index))
        return speak(hits and self.write("reader", f"Newest:\n{now}", f"Found:\n{hits}"))
