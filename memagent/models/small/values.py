"""The values that a draft passes to its tools, and whether the agent may have had to guess them."""

import re
from collections.abc import Callable, Iterable

from ...memory.actions import is_command
from ...memory.evidence import Evidence
from ...run import Call, Draft, Run, format_value

# Arguments that an agent writes anew for each call.
_COMPOSED = re.compile(
    r"(?i)(?:path|file|filename|dir|directory|glob|pattern|regex|query|url|content|body|text|message|string|str"
    r"|title|subject|description|summary|reason|thought|prompt|note|comment|expression)s?$"
)
_PATH = re.compile(r"\S*/\S*")
_PROPER = re.compile(r"[A-Z][a-z]+(?: [A-Z][a-z]+){0,2}")
_LONGEST, _MOST_HEARD = 160, 4000  # characters
# A tool's form of a date and of a time, each with how people say one.
_FORMS = {
    r"\d{4}-\d\d-\d\d": r"\d(?:st|nd|rd|th)\b|\d[/.]\d|day\b|tomorrow|tonight"
    r"|\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\w* \d",
    r"\d\d?:\d\d": r"\d ?[ap]\.?m\b|\d:\d\d|o.clock|morning|noon|evening|night",
}


def values_in(calls: Iterable[Call]) -> list[tuple[str, str]]:
    """Return the short values among the calls' named arguments, each with its name."""
    arguments = (pair for call in calls if not is_command(call) for pair in sorted(call.input.items()))
    named = ((name, format_value(value)) for name, value in arguments)
    return [
        (n, value)
        for n, value in named
        if 2 < len(value) <= _LONGEST and value.lower() not in ("true", "false")
    ]


def to_look_up(draft: Draft | None, said: str = "") -> dict[str, str]:
    """The values that the agent had to take from somewhere: not its own words, and not given by `said`."""
    values = values_in(draft.calls if draft else ())
    return {name: value for name, value in values if not (_is_composed(name, value) or _tells(said, value))}


def all_in(said: str, draft: Draft | None) -> bool:
    """Whether the draft has values, and `said` gives each of them in some form."""
    values = values_in(draft.calls if draft else ())
    return bool(values) and all(_tells(said, value) for _, value in values)


def may_guess(draft: Draft, run: Run, in_context: Callable[[str], bool]) -> bool:
    """Whether it answers the user with a value that they did not just give, and has lost steps."""
    evidence = Evidence(run, len(run.steps))
    said = evidence.just_said
    return bool(said and to_look_up(draft, said)) and evidence.has_dropped(in_context)


def gives(text: str, value: str) -> bool:
    """Whether a text holds a value as whole words, whatever their case and punctuation."""
    return _spaced(value) in _spaced(text)


def _is_composed(name: str, value: str) -> bool:
    return bool(_COMPOSED.search(name) or _PATH.fullmatch(value))


def _tells(said: str, value: str) -> bool:
    """Whether the words give a value in some form, as "the 3rd" gives a date and "LA" gives Los Angeles."""
    if gives(said, value):
        return True
    for form, in_words in _FORMS.items():
        if re.fullmatch(form, value):
            return bool(re.search(in_words, said, re.IGNORECASE))
    if not _PROPER.fullmatch(value):
        return False
    words, heard = value.casefold().split(), re.findall(r"\w+", said[:_MOST_HEARD])
    initials = "".join(word[0] for word in words).upper()
    return any(
        (len(word) > 1 and word.isupper() and (word == initials or words[0].startswith(word.casefold())))
        or (word.istitle() and word.casefold() == words[-1])
        or (len(words) == 1 and word.casefold().startswith(words[0]))
        for word in heard
    )


def _spaced(text: str) -> str:
    return " " + " ".join(re.findall(r"[^\W_]+", text.casefold())) + " "
