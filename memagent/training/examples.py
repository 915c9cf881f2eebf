"""Select, write and read examples. An example is one call to the memory model, with the reply to learn."""

from collections.abc import Collection, Iterable, Sequence
from itertools import chain, zip_longest
from pathlib import Path
from random import Random
from typing import Any, Literal, Self

from pydantic import BaseModel, ValidationError, model_validator

from .._support.faults import first_problem
from .._support.text import digest
from ..errors import RecordingError, SettingsError
from ..evaluation.suite import FAMILIES
from ..memory.agent import Question
from ..memory.tools import TOOLS, UPDATES, ToolCall
from ..models.openai import ChatApi
from ..models.prompt import build
from ..recordings.decoding import read_records

TRAIN, TEST = "train.jsonl", "test.jsonl"
_TEST_SHARE = 0.1


class Function(BaseModel):
    name: str
    arguments: dict[str, Any]

    @model_validator(mode="after")
    def _is_a_call_of_ours(self) -> Self:
        if self.name not in TOOLS:
            raise ValueError(f"the memory agent has no tool {self.name!r}")
        TOOLS[self.name].model_validate(self.arguments)
        return self


class FunctionCall(BaseModel):
    type: Literal["function"]
    function: Function


class ChatMessage(BaseModel):
    role: Literal["system", "user", "assistant"]
    content: str | None
    tool_calls: list[FunctionCall] = []


class Origin(BaseModel, frozen=True):
    """Names one review of one built-in task, which is enough to play up to it again."""

    family: str
    seed: int
    distance: int
    review: int = 0  # counts through all the task's runs

    @model_validator(mode="after")
    def _is_built_in(self) -> Self:
        if self.family not in FAMILIES:
            raise ValueError(f"the suite has no family {self.family!r}")
        return self


class Example(BaseModel):
    messages: list[ChatMessage]
    tools: list[dict[str, Any]]
    task: str = ""
    family: str = ""
    news: bool = False  # as in `Question`
    checks: bool = False  # whether it judges a draft
    origin: Origin | None = None  # only examples from the basic suite's teacher have one

    @classmethod
    def of(cls, question: Question, calls: Iterable[ToolCall]) -> Self:
        """The prompt is the very one that a compatible server would be sent."""
        body = ChatApi().body("", build(question))
        made = [{"type": "function", "function": call._asdict()} for call in calls]
        reply = {"role": "assistant", "content": "", "tool_calls": made}
        messages = [*body["messages"], reply]
        return cls(messages=messages, tools=body["tools"], news=question.news, checks=bool(question.draft))

    @model_validator(mode="after")
    def _is_one_exchange(self) -> Self:
        if [message.role for message in self.messages] != ["system", "user", "assistant"]:
            raise ValueError("the messages must be the system's, the user's and the assistant's")
        return self

    @property
    def chat(self) -> list[dict[str, Any]]:
        return [message.model_dump(exclude_defaults=True) for message in self.messages]

    @property
    def reminds(self) -> bool:
        return any(call.function.name == "remind" for call in self.messages[-1].tool_calls)

    @property
    def updates(self) -> bool:
        return any(call.function.name in UPDATES for call in self.messages[-1].tool_calls)


def split(examples: Sequence[Example], held_out: Collection[str]) -> tuple[list[Example], list[Example]]:
    """Split into train and test by the task's name alone, so that a task keeps its side as data grows."""
    train: list[Example] = []
    test: list[Example] = []
    for example in examples:
        drawn = int(digest(example.task)[:8], 16) < _TEST_SHARE * 16**8
        (test if drawn or example.family in held_out else train).append(example)
    return train, test


def balanced(examples: Sequence[Example], silence: float) -> list[Example]:
    """Keep every reminder, and at most `silence` other examples for each; or all, if none reminds.

    Most steps are idle, and a model that saw little else would learn to say nothing. So the others are, while
    there are any, mostly those that take judgement. Half are drafts that were let through. In two of three of
    the rest, something was saved or something happened.
    """
    reminders = [example for example in examples if example.reminds]
    silent = [example for example in examples if not example.reminds]
    Random(0).shuffle(silent)
    checks = [example for example in silent if example.checks]
    eventful = [example for example in silent if not example.checks and (example.updates or example.news)]
    idle = [example for example in silent if not (example.checks or example.updates or example.news)]
    mixed = _in_turn(checks, _in_turn(eventful[::2], eventful[1::2], idle))
    return [*reminders, *mixed[: round(silence * len(reminders)) if reminders else None]]


def _in_turn(*kinds: Sequence[Example]) -> list[Example]:
    return [*filter(None, chain.from_iterable(zip_longest(*kinds)))]


def write(file: Path, examples: Sequence[Example]) -> None:
    """Write examples to a file that, like the store that they come from, only its owner can read."""
    file.parent.mkdir(parents=True, exist_ok=True)
    file.touch(0o600)
    with file.open("w", encoding="utf-8") as lines:
        lines.writelines(example.model_dump_json(exclude_defaults=True) + "\n" for example in examples)


def read(folder: Path) -> list[Example]:
    """Read the training examples in a folder, or in one file. One wrong example refuses them all."""
    file = folder / TRAIN if folder.is_dir() else folder
    try:
        examples = [_validate(record, f"{file}:{line}") for line, record in read_records(file)]
    except RecordingError as error:
        raise SettingsError(f"cannot read the examples in {error}") from None
    if not examples:
        raise SettingsError(f"{file} holds no examples; `memagent train data` writes them")
    return examples


def _validate(record: object, place: str) -> Example:
    try:
        return Example.model_validate(record)
    except ValidationError as error:
        raise SettingsError(f"{place} is not an example: {first_problem(error)}") from None
