"""The bank holds a private status and entries. It is built by applying a log of operations in order."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from .._support.text import squeeze
from ..run import Source

Kind = Literal["knowledge", "procedural"]
Result = Literal["failed", "worked", "ruled_out"]

_AUTHORITY: list[Source] = ["inferred", "agent", "unknown", "tool", "user", "system", "operator"]


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One version of one fact. The model wrote `content`; code found `quote` and set `source` and `step`."""

    key: str
    kind: Kind
    content: str
    quote: str
    source: Source
    step: int
    version: int = 1
    tool: str = ""
    outcome: Result | None = None
    context: str = ""
    cue: str = ""
    lasting: bool = False
    run: str = ""  # the run that holds the quote, if that is not this bank's own run
    at: float = 0.0  # when the quote was said in that other run

    @property
    def name(self) -> str:
        """The key together with its context. Only versions with the same name can replace each other."""
        return f"{self.key}@{self.context}" if self.context else self.key

    @property
    def binding(self) -> bool:
        return self.source in ("system", "operator", "user")

    def same_source(self, other: "Entry", *, across_tools: bool = False) -> bool:
        return self.source == other.source and (across_tools or self.tool == other.tool)

    def adds_nothing_to(self, old: "Entry") -> bool:
        return self.agrees(old) and self.cue in ("", old.cue) and old.lasting >= self.lasting

    def agrees(self, other: "Entry") -> bool:
        same_words = squeeze(self.content).casefold() == squeeze(other.content).casefold()
        return same_words and self.outcome == other.outcome


@dataclass(frozen=True)
class Operation:
    """One tool call of the memory agent, and what it changed. With no effect set, it changed nothing."""

    tool: str
    arguments: dict[str, Any]
    refused: str = ""
    status: str | None = None
    saved: Entry | None = None
    deleted: str = ""
    ends_lasting: bool = False  # whether the deletion reaches into the scope
    # This says whether an entry from one tool replaces an entry from another. In format 0001 both stayed.
    across_tools: bool = False

    @property
    def changes(self) -> bool:
        return bool(self.saved or self.deleted or self.status is not None)


def live_versions(held: tuple[Entry, ...], new: Entry, *, across_tools: bool = False) -> tuple[Entry, ...]:
    """Return the versions of one name that are live once `new` arrives.

    A new version replaces an older one from the same source, and any inferred one. Versions from different
    sources stay side by side until they agree, and then only the one with more authority stays. The
    operator's version overrules them all.
    """
    if new.source == "operator":
        return (new,)
    if any(old.source == "operator" for old in held):
        return held
    others = [
        old
        for old in held
        if not old.same_source(new, across_tools=across_tools) and old.source != "inferred"
    ]
    rank = _AUTHORITY.index(new.source)
    if any(old.agrees(new) and _AUTHORITY.index(old.source) >= rank for old in others):
        return tuple(others)
    return (*(old for old in others if not old.agrees(new)), new)


@dataclass
class Bank:
    status: str = ""
    live: dict[str, tuple[Entry, ...]] = field(default_factory=dict)
    # This holds each name's last version number, even after a deletion.
    versions: dict[str, int] = field(default_factory=dict)
    # This says whether an entry is out of force, as when it is muted. It is set in the bank that a memory
    # agent sees.
    excludes: Callable[[Entry], bool] = field(default=lambda _entry: False, compare=False, repr=False)

    @classmethod
    def fold(cls, operations: Iterable[Operation]) -> "Bank":
        bank = cls()
        for operation in operations:
            bank.apply(operation)
        return bank

    def apply(self, operation: Operation) -> None:
        if operation.status is not None:
            self.status = operation.status
        if entry := operation.saved:
            self.live[entry.name] = live_versions(
                self.live.pop(entry.name, ()), entry, across_tools=operation.across_tools
            )
            self.versions[entry.name] = max(entry.version, self.versions.get(entry.name, 0))
        if operation.deleted:
            self.live.pop(operation.deleted, None)

    def names(self, key: str) -> list[str]:
        """Return the live names that `key` stands for: the key itself, or the key in each of its contexts."""
        return [key] if key in self.live else [name for name in self.live if name.startswith(f"{key}@")]

    def cited(self, keys: Iterable[str]) -> list[Entry]:
        names = dict.fromkeys(name for key in keys for name in self.names(key))
        return [entry for name in names for entry in self.live[name]]

    def copy(self) -> "Bank":
        return Bank(self.status, dict(self.live), dict(self.versions), self.excludes)

    def __iter__(self) -> Iterator[Entry]:
        """Yield the live entries that are in force, the least recently saved first."""
        return (entry for entries in self.live.values() for entry in entries if not self.excludes(entry))
