"""The memory agent's six tools: their arguments, and what each may do to the bank."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import Annotated, Any, NamedTuple

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
)
from pydantic.json_schema import SkipJsonSchema

from .._support.masking import mask
from .._support.text import one_line
from ..run import Passage
from .actions import key_for
from .bank import Bank, Entry, Operation, Result, live_versions
from .evidence import Evidence
from .reminder import Reminder

Key = Annotated[str, Field(min_length=1, max_length=80), AfterValidator(lambda key: "-".join(key.split()))]
Content = Annotated[str, Field(min_length=1, max_length=1000)]
Quote = Annotated[str, Field(max_length=2000)]
Label = Annotated[str, Field(max_length=200)]

_ARGUMENTS = {
    "key": "The entry's short name.",
    "content": "One sentence.",
    "quote": "Copied exactly from the run.",
    "context": "The setting in which it holds, if only in one.",
    "cue": "A tool's name or piece of a command that it bears on.",
    "lasting": "True if it holds in later tasks too.",
    "outcome": "What came of it.",
    "text": "What the agent will read.",
    "keys": "The entries that it recalls.",
    "quotes": "Words that it recalls, copied exactly from the run, saved or not.",
}


class ToolCall(NamedTuple):
    name: str
    arguments: dict[str, Any]


class _Arguments(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True, defer_build=True)


class UpdateStatus(_Arguments):
    """Replace your private note on where the run stands. The agent never sees it."""

    content: Annotated[str, Field(max_length=2000)]


class SaveKnowledge(_Arguments):
    """Save a requirement, or a fact about the user or the environment."""

    key: Key
    content: Content
    quote: Quote
    context: Label = ""
    cue: Label = ""
    lasting: bool = False


class SaveProcedural(_Arguments):
    """Save what was tried, and what came of it."""

    key: Key
    content: Content
    quote: Quote
    outcome: Result
    cue: Label = ""
    lasting: bool = False


class Delete(_Arguments):
    """Delete an entry that no longer holds. For the user's or system's, quote their words that end it."""

    key: Key
    quote: Quote = ""


class Remind(_Arguments):
    """Put one to three sentences into the agent's next request. Back them with keys, quotes or both."""

    text: Annotated[str, Field(min_length=1)]
    keys: list[Key] = []
    quotes: Annotated[
        list[Quote],
        BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
        Field(validation_alias=AliasChoices("quotes", "quote"), max_length=6),
    ] = []
    # These are the draft's arguments that code or a small model suspects to be wrong.
    doubts: SkipJsonSchema[list[Label]] = []


class StaySilent(_Arguments):
    """Send the agent nothing."""

    said_at: SkipJsonSchema[int] = 0  # the step at which the same reminder was already given


UPDATES: dict[str, type[_Arguments]] = {
    "memory_update_status": UpdateStatus,
    "memory_save_knowledge": SaveKnowledge,
    "memory_save_procedural": SaveProcedural,
    "memory_delete": Delete,
}
DECISIONS: dict[str, type[_Arguments]] = {"remind": Remind, "stay_silent": StaySilent}
TOOLS = UPDATES | DECISIONS


class _InvalidOperationError(Exception):
    pass


@cache
def schema(tool: str, described: bool = False) -> dict[str, Any]:
    """Return a tool's `name`, `description` and `parameters`, without parts that would only cost tokens."""
    whole = TOOLS[tool].model_json_schema()
    properties = {
        name: {word: value for word, value in field.items() if word in ("type", "enum")}
        | ({"items": {"type": "string"}} if "items" in field else {})
        | ({"description": _ARGUMENTS[name]} if described else {})
        for name, field in whole["properties"].items()
    }
    parameters = {"type": "object", "properties": properties, "required": whole.get("required", [])}
    return {"name": tool, "description": whole["description"], "parameters": parameters}


def operate(call: ToolCall, bank: Bank, evidence: Evidence) -> Operation:
    """Work out what a call would do to the bank. A bad call is refused alone, with its reason."""
    operation = Operation(one_line(mask(call.name), 80), masked(call.arguments))
    try:
        if call.name not in TOOLS:
            raise _InvalidOperationError("no such tool")
        given = TOOLS[call.name].model_validate(operation.arguments)
        operation = replace(operation, arguments=given.model_dump(exclude_defaults=True))
        match given:
            case UpdateStatus():
                return replace(operation, status=given.content)
            case SaveKnowledge() | SaveProcedural():
                return replace(operation, saved=_save(given, bank, evidence), across_tools=True)
            case Delete():
                name = _delete(given, bank, evidence)
                return replace(operation, deleted=name, ends_lasting=any(e.lasting for e in bank.live[name]))
        return operation
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg'].lower()}" for e in error.errors())
        return replace(operation, refused="; ".join(problems))
    except _InvalidOperationError as error:
        return replace(operation, refused=str(error))


def _save(given: SaveKnowledge | SaveProcedural, bank: Bank, evidence: Evidence) -> Entry | None:
    seen = evidence.cite(given.quote, of_outcome=isinstance(given, SaveProcedural))
    quote = seen.text if seen else given.quote
    if not seen and quote and evidence.echoes(quote, evidence.steps):
        raise _InvalidOperationError("the quote is from a reminder, which is no evidence")
    source, step, tool, run, at, _ = seen or Passage("inferred", evidence.steps)
    key, _, context = given.key.partition("@")
    entry = Entry(
        key=key,
        kind="knowledge" if isinstance(given, SaveKnowledge) else "procedural",
        content=given.content,
        quote=quote,
        source=source,
        step=step,
        tool=tool,
        outcome=getattr(given, "outcome", None),
        context="-".join(getattr(given, "context", context).split()) or context,
        cue=given.cue,
        lasting=given.lasting,
        run=run,
        at=at,
    )
    held = bank.live.get(entry.name, ())
    _leave_to_operator((*held, *bank.live.get(key, ())))
    if source == "operator":
        # The entry is in the bank already, and a model's wording of it would pass for the operator's.
        return None
    for old in (old for old in held if old.source == source):
        if entry.adds_nothing_to(old):
            return None
        if entry.run and not (old.run and entry.at > old.at):
            return None  # This only rewords what an earlier run said.
        if not old.run and entry.step < old.step:
            raise _InvalidOperationError(f"the quote is older than the one held, from step {old.step}")
    if entry.run and not held and any((old.run, old.quote) == (entry.run, quote) for old in bank):
        return None  # This is an entry from the scope, saved again under a new key.
    entry = replace(entry, version=bank.versions.get(entry.name, 0) + 1)
    return entry if live_versions(held, entry, across_tools=True) != held else None


def _delete(given: Delete, bank: Bank, evidence: Evidence) -> str:
    names = bank.names(given.key)
    if len(names) != 1:
        raise _InvalidOperationError(
            f"name one of {', '.join(names)}" if names else "no live entry has that key"
        )
    _leave_to_operator(bank.live[names[0]])
    for entry in bank.live[names[0]]:
        if entry.binding:
            seen = evidence.find(given.quote, entry.source)
            if not seen or (seen.step <= entry.step and not entry.run):
                raise _InvalidOperationError(f"only a later quote from the {entry.source} can end this entry")
    return names[0]


def _leave_to_operator(held: Iterable[Entry]) -> None:
    if any(entry.source == "operator" for entry in held):
        raise _InvalidOperationError("only the operator can change this entry")


def reminder_of(decision: Operation, bank: Bank, evidence: Evidence) -> Reminder:
    """Make the reminder that a `remind` call asks for.

    It cites all live versions of each key, so that it shows both sides of a conflict, and an entry for each
    quote.
    """
    entries = bank.cited(decision.arguments.get("keys", ()))
    for quote in decision.arguments.get("quotes", ()):
        source, step, tool, run, at, words = evidence.cite(quote) or Passage("inferred", evidence.steps)
        if all(words != entry.quote for entry in entries):
            where: dict[str, Any] = {"source": source, "step": step, "tool": tool, "run": run, "at": at}
            entries.append(
                Entry(key=key_for("quote", quote), kind="knowledge", content=quote, quote=words, **where)
            )
    return Reminder(decision.arguments["text"], tuple(entries))


def masked(value: Any, *known: str) -> Any:
    """Return a JSON value with its secrets masked, and without its null fields.

    Models send null for an argument that they mean to leave out.
    """
    if isinstance(value, dict):
        return {mask(str(name)): masked(item, *known) for name, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [masked(item, *known) for item in value]
    return value if isinstance(value, int | float | None) else mask(str(value), *known)
