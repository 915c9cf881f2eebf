"""The types that describe a run, independent of any provider's API."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

Source = Literal["system", "operator", "user", "tool", "agent", "unknown", "inferred"]
UserTurns = Literal["auto", "user", "tool"]

# This is the key of an argument that has no name: a command in a reply, a custom tool's input, or broken
# JSON.
UNNAMED = ""
COMMAND_ARGUMENTS = frozenset({"command", "cmd", "keystrokes", "code"})
# These arguments may differ between two attempts at the same action.
_INCIDENTAL_ARGUMENTS = {"description", "duration", "timeout", "timeout_ms", "thought", "security_risk"}


@dataclass(frozen=True)
class Call:
    """A tool call. `input` maps the name of each argument to its value."""

    name: str
    input: Mapping[str, Any] = field(hash=False)
    id: str = ""

    @classmethod
    def of(cls, name: str, raw: object, id: str = "") -> "Call":
        """Make a call from a mapping or a JSON object. Anything else becomes one unnamed argument."""
        if isinstance(raw, Mapping):
            return cls(name, dict(raw), id)
        if not raw:
            return cls(name, {}, id)
        text = raw if isinstance(raw, str) else json.dumps(raw)
        with suppress(ValueError, RecursionError):
            if isinstance(values := json.loads(text), dict):
                return cls(name, values, id)
        return cls(name, {UNNAMED: text}, id)

    @cached_property
    def arguments(self) -> str:
        """The arguments as plain text, which is what is shown, searched and quoted."""
        return format_arguments(self.input)

    def without_asides(self) -> "Call":
        """Return a command call without its incidental arguments, such as a description or a time limit."""
        only = _only_argument(self.input)
        return self if only is None else replace(self, input={only: self.input[only]})

    def rewrite(self, change: Callable[[str], str]) -> "Call":
        """Return a call whose `arguments` are `change(self.arguments)`.

        The arguments keep their names, unless the change reaches from one of them into the next.
        """
        text, only = change(self.arguments), _only_argument(self.input)
        values = {}
        for name, value in self.input.items():
            before = format_value(value)
            if name == only:
                after = before if text == self.arguments else text
            elif only is None and text == self.arguments:
                after = before
            else:  # The name is passed too, since it may be what marks the value as a secret.
                name, _, after = change(f"{name}={before}").partition("=")
            values[name] = value if after == before else _of_same_type(value, after)
        return replace(self, input=values if format_arguments(values) == text else {UNNAMED: text})


def format_arguments(values: Mapping[str, Any]) -> str:
    """Write arguments as `name=value, name=value`, or a lone command as itself.

    The text has no JSON escapes for a quote or a cue to know about. Stored runs are recognised by a hash
    of it, so it must not change.
    """
    only = _only_argument(values)
    if only is None:
        return ", ".join(f"{name}={format_value(value)}" for name, value in sorted(values.items()))
    return format_value(values[only]) if only == UNNAMED else format_value(values[only]).strip()


def format_value(value: object) -> str:
    """Write a text as itself, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)


def _only_argument(values: Mapping[str, Any]) -> str | None:
    """Return the name of the argument that stands for the whole call, if there is one."""
    if values.keys() == {UNNAMED}:
        return UNNAMED
    essential = values.keys() - _INCIDENTAL_ARGUMENTS
    return essential.pop() if len(essential) == 1 and essential <= COMMAND_ARGUMENTS else None


def _of_same_type(original: object, text: str) -> object:
    """Parse `text` as JSON if `original` was a list or a mapping.

    Otherwise, or if that fails, return `text`.
    """
    if isinstance(original, list | dict):
        with suppress(ValueError):
            if format_value(value := json.loads(text)) == text:
                return value
    return text


class Tool(NamedTuple):
    """One of the tools that the agent's model is offered."""

    name: str
    description: str = ""
    read_only: bool | None = None  # the tool's own hint, if it gives one


class Turn(NamedTuple):
    """What one party said at one time: a message, or one tool result."""

    source: Source
    text: str
    calls: tuple[Call, ...] = ()
    call_id: str = ""  # the call that a tool result answers
    tool: str = ""
    failed: bool | None = None  # None if the harness did not say, in which case the text decides
    signature: str = ""  # the signature of the reply's signed thinking
    position: int = 0  # the index of the turn's message in the request

    def rewrite(self, change: Callable[[str], str]) -> "Turn":
        """Return the turn with `change` applied to its text and to the arguments of its calls."""
        return self._replace(text=change(self.text), calls=tuple(call.rewrite(change) for call in self.calls))


class Step(NamedTuple):
    """One response of the agent's model, and what came back to it."""

    reply: Turn
    results: tuple[Turn, ...] = ()

    @property
    def turns(self) -> tuple[Turn, ...]:
        return (self.reply, *self.results)

    def rewrite(self, change: Callable[[str], str]) -> "Step":
        return Step(self.reply.rewrite(change), tuple(turn.rewrite(change) for turn in self.results))


class Draft(NamedTuple):
    """A reply of the agent's model that the agent's loop has not yet received."""

    text: str
    calls: tuple[Call, ...]
    only_reads: bool  # it calls tools, and none of them can change anything
    reversible: bool = False  # its calls at most build, test or edit files of the project
    shown: bool = False  # it was streamed to the agent's loop, so it can no longer be stopped

    @property
    def turn(self) -> Turn:
        return Turn("agent", self.text, self.calls)


class Passage(NamedTuple):
    """Some words of a run, and where they were said. `run` and `at` are set if that was in another run."""

    source: Source
    step: int
    tool: str = ""
    run: str = ""
    at: float = 0.0
    text: str = ""


@dataclass
class Run:
    """A task and its steps. Steps count from 1 and are only ever appended; step 0 is the opening."""

    id: str
    opening: tuple[Turn, ...] = ()
    steps: list[Step] = field(default_factory=list)
    name: str = ""
    tenant: str = ""
    scope: str = ""
    read_only: bool = False  # it recalls from its scope, and adds nothing to it
    times: Sequence[float] = ()  # when the opening and each step happened, if a log recorded that
    replayed: bool = False  # its agent was a recording, which could not react
    held_out: bool | None = None  # whether the holdout keeps memory silent in it; None without a holdout

    def said_at(self, step: int) -> float:
        """Return when a step happened, in epoch seconds, or 0 if the run is live or its log has no times."""
        return self.times[min(step, len(self.times) - 1)] if self.times else 0.0

    @property
    def feeds_scope(self) -> bool:
        return bool(self.scope) and not self.read_only

    @property
    def task(self) -> str:
        return next((turn.text for turn in self.opening if turn.source == "user"), "")

    def turns(self, step: int) -> tuple[Turn, ...]:
        return self.steps[step - 1].turns if step else self.opening


@dataclass(frozen=True)
class Request:
    """What the agent is about to send to its model."""

    turns: Sequence[Turn]
    has_tools: bool = False
    follows: str = ""  # the id under which a server holds the history before `turns`
    tenant: str = ""  # who sent the request; different tenants share nothing
    changeable: bool = True  # whether a reminder could be put into it
    signs: bool = False  # whether the reply may hold thinking that is bound to the messages before it
    has_effects: bool = False  # whether the provider does more for it than write a reply
    tools: tuple[Tool, ...] = ()
    timeout: float | None = None  # seconds after which the agent's client gives up on an answer
    # This is the paused reply that the request resumes. Its signature is the provider's token for that.
    resumes: Turn | None = None
    compacts: bool = False  # it asks for a summary of the history, and not for the agent's next move

    @property
    def can_ask_again(self) -> bool:
        return self.changeable and not (self.follows or self.has_effects)


def split(turns: Iterable[Turn]) -> tuple[tuple[Turn, ...], list[Step]]:
    """Group turns into the opening and the steps."""
    groups: list[list[Turn]] = [[]]
    for turn in turns:
        if turn.source == "agent":
            groups.append([turn])
        else:
            groups[-1].append(turn)
    return tuple(groups[0]), [Step(group[0], tuple(group[1:])) for group in groups[1:]]


def absorb_greeting(opening: tuple[Turn, ...], steps: list[Step]) -> tuple[tuple[Turn, ...], list[Step]]:
    """Move an agent's greeting that comes before the task into the opening, since no model wrote it."""
    no_task = all(turn.source == "system" for turn in opening)
    if no_task and steps and not steps[0].reply.calls and any(t.source == "user" for t in steps[0].results):
        return (*opening, *steps[0].turns), steps[1:]
    return opening, steps
