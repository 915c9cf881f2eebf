"""Clean all that enters a run: mask secrets, redact, drop our own reminders, and decide who spoke."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pydantic_core import from_json

from .._support.masking import MASK, mask, storable
from .._support.secret_values import Suspicion, is_secret, suspicion_of
from ..memory.actions import calls_of
from ..memory.reminder import without_reminders
from ..run import UNNAMED, Call, Source, Step, Tool, Turn, UserTurns, format_value

_STRING_OR_MASK = re.compile(rf'"(?:[^"\\]++|\\.)*+"|{re.escape(MASK)}')
_HARNESS = (
    r"system[-_](?:reminder|message|notification|warning)|[a-z-]+-hook|hook_(?:context|prompt)|ide_[a-z_]+"
    r"|local-command-caveat|environment_(?:context|details)|session_context|user_instructions|turn_aborted"
    r"|additional_data|attached_files|user_info"
)
_TOOL = (
    r"(?:local-command|bash)-std(?:out|err)|(?:task|bash)-notification|tool_(?:response|result|output)"
    r"|function_results?|observation|returncode"
)
_BLOCK = re.compile(rf"<(({_TOOL})|{_HARNESS})(?: [^<>]{{0,200}})?>.*?(?:</\1>|\Z)", re.DOTALL)
_ALL_OUTPUT = re.compile(
    r"(?i)\s*(?:observation:|tool (?:result|output|response)s?\b[^\n]{0,40}:|execution (?:result|logs)\b"
    r"|(?:new|current) terminal (?:output|screen)|\[\w+(?: for [^\n]{1,300})?\] result:|<returncode>"
    r"|exit ?code:? ?\d)"
)
_ALL_HARNESS = re.compile(
    r"\s*(?:# AGENTS\.md instructions for |This session is being continued from a previous conversation)"
)
# A line that names an action, a JSON object, a tag around a call, or a call written out.
_ACTION = re.compile(
    r"(?im)^\W*(?:action|command|tool)(?: \d+| input)?\W*:|\A\s*(?:```json\s*)?[{\[]\s*[\"{]"
    r"|<(?:tool|function|command|execute|action|invoke)\w*|^[\w.]+[(\[].*[)\]]\s*\Z"
)
_COMMAND_LINE = re.compile(r"[a-z./$][^\n]{0,200}(?<![.?!])")


@dataclass(frozen=True)
class Sanitizer:
    later_user_turns: Source = "user"
    secrets: tuple[str, ...] = ()
    redact: Callable[[str], str] = str
    may_chat: bool = False  # if so, a message that follows a reply with no command is the user's

    @classmethod
    def of(cls, *stated: UserTurns, has_tools: bool = False, turns: Sequence[Turn] = ()) -> "Sanitizer":
        """Make a sanitizer, deciding who writes the user messages after the first.

        The first of `stated` that is not "auto" decides. If all are "auto", the request's shape does.
        """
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
        """Return a text as it is stored and shown to the memory agent."""
        return self.redact(mask(without_reminders(text), *self.secrets)) if text else ""

    def _turn(self, turn: Turn, source: Source, text: str) -> Turn:
        calls = tuple(map(self._call, turn.calls))
        tool = turn.tool and mask(turn.tool, *self.secrets)
        return Turn(source, self.clean(text), calls, storable(turn.call_id), tool, turn.failed)

    def _call(self, call: Call) -> Call:
        # Arguments are masked twice: JSON shows which value a name labels, and plain text has no escapes.
        masked = Call(mask(call.name, *self.secrets), _masked_as_json(call.input), storable(call.id))
        masked = masked.rewrite(self.clean)
        # A masked command's description is dropped, since it may repeat the secret with no label to mark it.
        return masked.without_asides() if MASK in masked.arguments else masked


def _masked_as_json(arguments: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return a masked copy that any database can store."""
    if arguments.keys() == {UNNAMED}:
        return {UNNAMED: mask(format_value(arguments[UNNAMED]))}
    text = mask(json.dumps(arguments, ensure_ascii=False))
    if MASK in text:  # A masked number needs quotes to remain valid JSON.
        text = _STRING_OR_MASK.sub(lambda found: f'"{MASK}"' if found[0] == MASK else found[0], text)
    try:
        copy: dict[str, Any] = from_json(text, allow_inf_nan=False)
    except ValueError:  # it holds NaN, is nested too deeply, or was broken by a mask
        return {UNNAMED: Call.of("", text).arguments}
    return {name: _masked_by_name(name, value) for name, value in copy.items()}


def _masked_by_name(name: str, value: Any) -> Any:
    """Mask all of a value whose name calls it a secret, even if it is a list or reads like prose."""
    if isinstance(value, dict):
        return {inner: _masked_by_name(inner, item) for inner, item in value.items()}
    if isinstance(value, list):
        return [_masked_by_name(name, item) for item in value]
    is_labelled = isinstance(value, str) and suspicion_of(name) == Suspicion.ANY
    return MASK if is_labelled and is_secret(value, Suspicion.ANY, name) else value


def _parts(result: Turn, author: Source) -> list[tuple[Source, str]]:
    """Split a result by its authors. A harness's notes to its model are left out: they are no result."""
    if result.source != "user" or author == "tool":
        return [("tool" if result.source == "user" else result.source, result.text)]
    return [part for part in by_speaker(result.text, author) if part[0] != "unknown" or author == "unknown"]


@lru_cache(maxsize=16)  # Each request of a run brings the same tools.
def _clean_tools(sanitizer: Sanitizer, tools: tuple[Tool, ...]) -> tuple[Tool, ...]:
    return tuple(Tool(mask(name), sanitizer.clean(text), hint) for name, text, hint in tools)


def by_speaker(text: str, author: Source) -> list[tuple[Source, str]]:
    """Split one message by its authors.

    Any part that is not marked otherwise belongs to `author`. Anyone can type a harness's tags, so a tag can
    only lower the authority of a text, and never raise it.
    """
    if _ALL_OUTPUT.match(text):
        return [("tool", text)]
    if _ALL_HARNESS.match(text):
        return [("unknown", text)]
    blocks: list[tuple[Source, str]] = [("tool" if b[2] else "unknown", b[0]) for b in _BLOCK.finditer(text)]
    return [*blocks, (author, _BLOCK.sub("", text).strip())] if blocks else [(author, text)]


def acts(reply: Turn) -> bool:
    """Say whether a reply of an agent with no tools may be a command, whose output is the next message."""
    text = reply.text.strip()
    return bool(not text or calls_of(reply) or _ACTION.search(text) or _COMMAND_LINE.fullmatch(text))


def teaches_commands(turns: Iterable[Turn]) -> bool:
    """Say whether a system prompt shows the agent how to write a command."""
    return any(turn.source == "system" and (calls_of(turn) or _ACTION.search(turn.text)) for turn in turns)
