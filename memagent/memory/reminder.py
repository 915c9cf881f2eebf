"""A reminder, and the form in which the agent reads it."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .._support import templates
from .._support.text import one_line, squeeze
from ..run import Passage
from .bank import Entry

TAG = "memagent-reminder"
_OUR_TAG = re.compile(r"[<＜](?=[\W_]{0,8}memagent)", re.IGNORECASE)
_NOT_CARRIED_OUT = (
    # The reminder's template has the same sentence.
    "Your last draft of this step was not carried out, and nobody has seen it."
)
_STOPPED_IN_SCRIPT = (
    "Calls that your script had already started have run, so do not repeat them. "
    "Only this draft was stopped before it ran."
)
_STOPPED_AFTER_TEXT = (
    'The user has already been shown this text of your last draft: "{}" Your new reply will follow it, '
    "so correct it if need be, and do not repeat it. The draft was not carried out."
)
_STOP = re.compile(
    rf"<{TAG}>\n[^\n]*\n(.*?)\n(?:Sources \(.*?\n)??(?:{_NOT_CARRIED_OUT}|{_STOPPED_IN_SCRIPT})", re.DOTALL
)
_MOST_HOST_WORDS = 200  # the most characters that a host adds around a hook's reason for stopping a draft
_MOST_SOURCES = 6
_MOST_OF_DRAFT = 300
_MOST_SHOWN = 1000
_SHORT_QUOTE = 14  # A quote with fewer characters may appear by chance in a text that says something else.


@dataclass(frozen=True)
class Reminder:
    text: str
    entries: tuple[Entry, ...] = ()

    def backed(self) -> "Reminder":
        """Return the reminder without the entries whose quotes were not found."""
        return Reminder(self.text, tuple(entry for entry in self.entries if entry.source != "inferred"))

    def joined(self, other: "Reminder") -> "Reminder":
        """Return this reminder joined with another, unless the other cites nothing new."""
        cited = {word for entry in self.entries for word in (entry.name, entry.quote)}
        new = [entry for entry in other.entries if cited.isdisjoint((entry.name, entry.quote))]
        return Reminder(f"{self.text} {other.text}", (*self.entries, *new)) if new else self

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(entry.key for entry in self.entries))

    @property
    def note(self) -> str:
        """The text as the agent gets it: marked as not the user's words, and with the source of each fact."""
        return self.stopping("")

    def stopping(self, action: str, *, whole: bool = True) -> str:
        """Return the note for a request that is sent again because its draft would have done `action`."""
        sources = [self._source(entry) for entry in self.entries[:_MOST_SOURCES]]
        return _framed(self.text, sources, one_line(action, _MOST_OF_DRAFT), whole)

    @property
    def head(self) -> str:
        """The text with which every note of this reminder begins."""
        return _framed(self.text).removesuffix(f"\n</{TAG}>")

    def _source(self, entry: Entry) -> str:
        contested = sum(other.name == entry.name for other in self.entries) > 1
        words = squeeze(entry.quote)
        # A tool's output must be in quotation marks, or the agent would take it for our own words.
        shown = (words if entry.binding else f'"{words}') in squeeze(self.text)
        if shown and not contested and len(words) >= _SHORT_QUOTE:
            return f"{origin(entry)} (quoted above)"
        quote = one_line(entry.quote or entry.content, 200).replace('"', "'")
        return f'{origin(entry)}: "{quote}"'


class Stop(NamedTuple):
    """A draft that a reminder stopped, or would have but for `shadow`."""

    step: int  # the step that the draft would have become
    action: str
    reminder: Reminder


def _framed(text: str, sources: Sequence[str] = (), draft: str = "", whole: bool = True) -> str:
    body = templates.render("reminder", text=text, sources=sources, draft=draft, whole=whole)
    return f"<{TAG}>\n{_OUR_TAG.sub('&lt;', body)}\n</{TAG}>"


def origin(entry: Entry | Passage) -> str:
    """Describe who said something and when, such as `output of tool bash, step 3`."""
    who = {
        "system": "the system prompt",
        "operator": "the operator",
        "user": "the user",
        "tool": f"output of tool {one_line(entry.tool, 60)}" if entry.tool else "tool output",
        "agent": "the agent's own words",
        "unknown": "a message of unknown author, maybe command output",
        "inferred": "inferred, with no evidence",
    }[entry.source]
    if entry.source == "inferred":
        return who
    if entry.source == "operator":
        return f"{who}, {age(time.time() - entry.at)}"
    if entry.run:
        ago = time.time() - entry.at
        return f"{who}, in an earlier run, {age(ago)}" + (f" ({day(entry.at)})" if ago >= 86_400 else "")
    return f"{who}, step {entry.step}" if entry.step else f"{who}, at the start"


def day(at: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(at))


def age(seconds: float) -> str:
    for unit, length in (("year", 31_557_600), ("month", 2_629_800), ("day", 86_400), ("hour", 3600)):
        if count := int(max(seconds, 0) // length):
            return f"{count} {unit}{'s' * (count > 1)} ago"
    return "less than an hour ago"


def for_a_script(note: str) -> str:
    """Reword a note that stops a call inside a script, whose earlier calls may have run."""
    return note.replace(_NOT_CARRIED_OUT, _STOPPED_IN_SCRIPT)


def after_text(note: str, shown: str) -> str:
    """Reword a note that stops a streamed draft, if the text `shown` has reached its reader."""
    if not shown.strip():
        return note
    quote = _OUR_TAG.sub("&lt;", one_line(shown, _MOST_SHOWN)).replace('"', "'")
    return note.replace(_NOT_CARRIED_OUT, _STOPPED_AFTER_TEXT.format(quote))


def stopping_reminder_in(text: str) -> str:
    """Return the reminder in a host's report that our hook stopped a draft, or "" for any other text."""
    if TAG not in text or len(without_reminders(text)) >= min(len(text), _MOST_HOST_WORDS):
        return ""
    return found[1] if (found := _STOP.search(text)) else ""


def without_reminders(text: str) -> str:
    """Take out reminders that a harness kept in its history or that the agent copied."""
    if TAG not in text:
        return text
    # A reminder must begin with our own first line, or a tool could hide its output from us inside the tag.
    first_line = re.escape(_framed("").splitlines()[1])
    return re.sub(rf"<{TAG}>\s*{first_line}.{{0,8000}}?</{TAG}>", "", text, flags=re.DOTALL)
