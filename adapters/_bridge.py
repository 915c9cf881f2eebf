"""What all adapters share: how a harness's own messages are read, and how a note goes into them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, TypeVar

from memagent._support.threads import off_loop
from memagent._support.usage import Usage
from memagent.intercept import patch
from memagent.intercept.context import Route, mark_handled, skip, skipping
from memagent.run import Request, Tool, Turn, UserTurns
from memagent.runtime.messages import Note
from memagent.runtime.model_call import ModelCall
from memagent.runtime.registry import Caller
from memagent.settings import Options, Settings
from memagent.sidecar import Sidecar

from ._call import HarnessCall

M = TypeVar("M")  # the harness's message

# An option whose name ends in one of these makes the provider keep the history.
_ON_SERVER = ("previous_response_id", "previous_interaction_id", "conversation", "conversation_id")


@dataclass(frozen=True)
class Dialect(Generic[M]):
    """How to read and write one harness's messages."""

    read: Callable[[Sequence[M]], Iterable[Turn]]  # an agent turn's `position` is its first message's index
    write: Callable[[str], M]  # a user message
    extend: Callable[[M, str], M]  # a copy of a message, with a text added at its end
    user_turns: UserTurns = "auto"
    inside: bool = False  # whether reminders go inside the last message from the start
    user_turns_on_wire: UserTurns | None = None  # if the harness's HTTP requests blur what `read` tells apart
    unusable: tuple[type[Exception], ...] = ()  # what its model raises when a reply has come, and is no good


@dataclass(frozen=True)
class Asked(Generic[M]):
    """What the harness is about to send to its model."""

    messages: Sequence[M]
    system: str = ""
    tools: Iterable[Tool] = ()  # give a generator, so that a fault in reading them stays ours
    options: Mapping[str, object] = field(default_factory=dict)  # the model's, under the harness's names
    run_id: str = ""  # the harness's own name for the run, if it has one
    follows: str = ""  # this and the next are as in `Request`
    has_effects: bool = False


class _HarnessMessages(Generic[M]):
    endpoint = url = ""  # one adapter serves one model
    secrets: tuple[str, ...] = ()

    def __init__(self, dialect: Dialect[M], asked: Asked[M]) -> None:
        self._dialect, self._asked = dialect, asked
        self.original, self.inside = list(asked.messages), dialect.inside

    def read(self) -> Request:
        asked, tools = self._asked, tuple(self._asked.tools)
        turns = [
            *([Turn("system", asked.system)] if asked.system else []),
            *self._dialect.read(self.original),
        ]
        on_server = any(name.endswith(_ON_SERVER) and value for name, value in asked.options.items())
        return Request(
            turns,
            has_tools=bool(tools),
            tools=tools,
            follows=asked.follows,
            changeable=bool(turns) and turns[-1].source != "agent",
            signs=not asked.follows,
            has_effects=asked.has_effects or on_server or asked.options.get("web_search_options") is not None,
        )

    def write(self, notes: Sequence[Note]) -> list[M]:
        messages = list(self.original)
        for text, inside, before in notes:
            end = len(messages) if before is None else before
            if text and inside:
                messages[end - 1] = self._dialect.extend(messages[end - 1], text)
            elif text:
                messages.insert(end, self._dialect.write(text))
        return messages

    def client_config(self) -> None:
        return None


class Bridge(Generic[M]):
    def __init__(self, dialect: Dialect[M], options: Options) -> None:
        self.sidecar = Sidecar.of(Settings.load(**options))
        self.sidecar.settings.check_names()
        self._dialect = dialect

    def prepare(self, asked: Asked[M]) -> HarnessCall[M]:
        mark_handled()
        caller, dialect = self._caller(asked), self._dialect
        if not self.sidecar.agent:
            # Only an HTTP request shows the agent's client and key, so meet the call as the decorator does.
            caller.user_turns = dialect.user_turns_on_wire or caller.user_turns
            routed = partial(patch.routed, Route(self.sidecar, caller))
            return HarnessCall(None, list(asked.messages), routed)
        messages = _HarnessMessages(dialect, asked)
        call = ModelCall(self.sidecar.services, self.sidecar.runs, messages, caller, only_pins=skipping())
        # A decorator around the harness must not meet this call again.
        return HarnessCall(call, list(asked.messages), skip, dialect.unusable)

    async def aprepare(self, asked: Asked[M]) -> HarnessCall[M]:
        if not self.sidecar.agent:
            return self.prepare(asked)
        return await off_loop(partial(self.prepare, asked), HarnessCall.abandon)

    def _caller(self, asked: Asked[M]) -> Caller:
        caller = self.sidecar.caller()
        caller.run_id = caller.run_id or asked.run_id
        caller.user_turns = self._dialect.user_turns
        return caller


def usage(
    input_tokens: int, output_tokens: int, *, cached: int = 0, written: int = 0, cost: float | None = None
) -> Usage:
    """Every harness counts among its input tokens those that were read from a cache, or written to one."""
    return Usage(
        fresh_tokens=input_tokens - cached,
        written_tokens=written,
        cached_tokens=cached,
        output_tokens=output_tokens,
        cost=cost or None,  # a harness that knows no price says 0
    )
