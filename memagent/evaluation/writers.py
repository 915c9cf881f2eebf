"""Rivals that have a model write for them. They follow each system's idea, with prompts of our own."""

from dataclasses import replace

from .._support import templates
from .._support.text import clip
from .._support.usage import Usage
from ..memory.agent import Answer, Question
from ..models.language import LanguageModel
from .retrieval import Rival, bm25, newest, text_of
from .variants import speak

_STEP_LENGTH = 2400
_REFLECT_BEYOND = 2000  # characters of observations


class WritingRival(Rival):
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
        return "\n".join(clip(text_of(question.evidence.run, step), _STEP_LENGTH) for step in question.unread)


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
        hits = "\n".join(clip(text, _STEP_LENGTH) for text in sorted(found, key=texts.index))
        return speak(hits and self.write("reader", f"Newest:\n{now}", f"Found:\n{hits}"))
