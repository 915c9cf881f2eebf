"""The one door into a run: mask secrets, redact, drop our own reminders, and settle who spoke."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pydantic_core import from_json

from .._support.masking import MASK, mask, storable
from ..memory.reminder import without_reminders
from ..run import UNNAMED, Call, Source, Step, Tool, Turn, UserTurns, format_value
from .speakers import acts, by_speaker, teaches_commands

_STRING_OR_MASK = re.compile(rf'"(?:[^"\\]++|\\.)*+"|{re.escape(MASK)}')


@dataclass(frozen=True)
class Sanitizer:
    later_user_turns: Source = "user"
    secrets: tuple[str, ...] = ()
    redact: Callable[[str], str] = str
    may_chat: bool = False  # then what follows a reply that is no command is the user's

    @classmethod
    def of(cls, *stated: UserTurns, has_tools: bool = False, turns: Sequence[Turn] = ()) -> "Sanitizer":
        """The first that is `stated` about who writes the later user messages holds."""
        for author in stated:
            if author != "auto":
                return cls(author)
        # A harness with no tools may well return command output in user messages.
        return cls() if has_tools else cls("unknown", may_chat=not teaches_commands(turns[:3]))

    def opening(self, turns: tuple[Turn, ...]) -> tuple[Turn, ...]:
        later = "user" if self.later_user_turns == "tool" or self.may_chat else self.later_user_turns
        taken: list[Turn] = []
        for turn in turns:
            author = later if any(earlier.source == "user" for earlier in taken) else "user"
            parts = by_speaker(turn.text, author) if turn.source == "user" else [(turn.source, turn.text)]
            taken += [self._turn(turn, *part) for part in parts if part[1] or len(parts) == 1]
        return tuple(taken)

    def step(self, step: Step) -> Step:
        reply = self._turn(step.reply, "agent", step.reply.text)
        tools = {call.id: call.name for call in reply.calls}
        only_tool = reply.calls[0].name if len({call.name for call in reply.calls}) == 1 else ""
        author = "user" if self.may_chat and not acts(reply) else self.later_user_turns
        results = []
        for raw in step.results:
            for source, text in _parts(raw, author):
                result = self._turn(raw, source, text)
                if source == "tool":
                    results.append(result._replace(tool=result.tool or tools.get(result.call_id, only_tool)))
                elif result.text.strip():
                    results.append(result)
        return Step(reply, tuple(results))

    def tools(self, tools: tuple[Tool, ...]) -> tuple[Tool, ...]:
        return _clean_tools(self, tools)

    def clean(self, text: str) -> str:
        """As it is stored, and shown to the memory agent."""
        return self.redact(mask(without_reminders(text), *self.secrets)) if text else ""

    def _turn(self, turn: Turn, source: Source, text: str) -> Turn:
        calls = tuple(map(self._call, turn.calls))
        tool = turn.tool and mask(turn.tool, *self.secrets)
        return Turn(source, self.clean(text), calls, storable(turn.call_id), tool, turn.failed)

    def _call(self, call: Call) -> Call:
        # Arguments are masked twice: JSON shows which value a name labels, and plain text has no escapes.
        masked = Call(mask(call.name, *self.secrets), _masked_as_json(call.input), storable(call.id))
        return masked.rewrite(self.clean)


def _masked_as_json(arguments: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return a masked copy that any database can store."""
    if arguments.keys() == {UNNAMED}:
        return {UNNAMED: mask(format_value(arguments[UNNAMED]))}
    text = mask(json.dumps(arguments, ensure_ascii=False))
    if MASK in text:  # a masked number needs quotes
        text = _STRING_OR_MASK.sub(lambda found: f'"{MASK}"' if found[0] == MASK else found[0], text)
    try:
        copy: dict[str, Any] = from_json(text, allow_inf_nan=False)
    except ValueError:  # it holds NaN, is nested too deeply, or was broken by a mask
        return {UNNAMED: Call.of("", text).arguments}
    return copy


def _parts(result: Turn, author: Source) -> list[tuple[Source, str]]:
    """Without a harness's notes to its model, which would pass for what came of the step."""
    if result.source != "user" or author == "tool":
        return [("tool" if result.source == "user" else result.source, result.text)]
    return [part for part in by_speaker(result.text, author) if part[0] != "unknown" or author == "unknown"]


@lru_cache(maxsize=16)  # each request of a run brings the same ones
def _clean_tools(sanitizer: Sanitizer, tools: tuple[Tool, ...]) -> tuple[Tool, ...]:
    return tuple(Tool(mask(name), sanitizer.clean(text), hint) for name, text, hint in tools)
