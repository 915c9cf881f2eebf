"""Find candidates: raw words of the run that may bear on what the agent is doing.

Each finder gives its best candidate first. The small model chooses among them.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from ..._support.terms import keywords
from ..._support.text import one_line
from ...memory.actions import describe
from ...memory.agent import Question
from ...memory.evidence import full_text
from ...memory.reminder import origin
from ...run import Call, Passage, Run, format_value
from ..rules.recall import Recall
from ..rules.text import sentences
from .corrections import may_correct
from .values import values_in

LONGEST = 240  # characters of a candidate
_LONGEST_SOUGHT, _MOST_SCANNED = 40, 20_000  # characters of a draft's value, and of one result
_LOOK_BACK = 64  # steps
# Names of fields that say nothing of what they hold.
_OF_ANYTHING = {"name", "id", "key", "value", "type", "number", "to", "from", "of", ""}
_MOST_MATCHES = 4
_FOLLOWS_WITHIN = 3  # steps
_MOST_READ = 480  # characters
# Capitals inside a sentence, two capitalised words that begin one, and whatever has a digit, - or _ in it.
_NAME = re.compile(r"(?<=[\w,] )[A-Z][\w'-]+|^[A-Z]\w+ [A-Z]\w+|\b\w+(?:[-_]\w+)+|\b[^\W\d]*\d[\w:.-]*\w")


class Field(NamedTuple):
    name: str
    value: str
    passage: Passage


def same_fields(question: Question, arguments: list[str]) -> Iterator[Field]:
    """For each argument, find the last value that a call or a JSON result had under that name.

    Failing that, a word of the name will do, as `date` for `visit_date`.
    """
    for argument in arguments:
        names = [name for name in dict.fromkeys([argument, *argument.split("_")]) if name not in _OF_ANYTHING]
        yield from islice((field for name in names for field in _fields(question, name)), 1)


def last_names(question: Question) -> Iterator[Passage]:
    """Find recent calls and short turns that each add a name which the agent's context has lost."""
    seen: set[str] = set()
    said = (passage for passage in _backwards(question) if passage.source in ("user", "agent"))
    for passage in sorted(said, key=lambda passage: (not passage.tool, passage.source != "user")):
        if len(passage.text) <= LONGEST:
            lost = set(keywords(" ".join(lost_names(passage, question))))
            if lost - seen:
                seen |= lost
                yield passage


def orders(question: Question) -> list[Passage]:
    """Find the opening's sentences that name something and share words with what the agent is doing."""
    wanted = set(keywords(at_hand(question)))
    turns = (turn for turn in question.evidence.run.opening if turn.source in ("system", "user"))
    said = (Passage(turn.source, 0, text=words) for turn in turns for words in sentences(turn.text))
    named = (passage for passage in said if len(passage.text) <= LONGEST and names_in(passage.text))
    shared = {passage: len(wanted.intersection(keywords(passage.text))) for passage in named}
    return sorted(filter(shared.get, shared), key=lambda passage: -shared[passage])


def still_holds(question: Question, passage: Passage) -> bool:
    """Whether the user has not taken these words back, and they have not just stopped a draft."""
    evidence = question.evidence
    if evidence.has_stopped(passage.text):
        return False
    if passage.source != "user":
        return True
    later = evidence.run.steps[0 if passage.run else passage.step : evidence.steps]
    said = [result.text for step in later for result in step.results if result.source == "user"]
    return not any(may_correct(sentence, text) for sentence in sentences(passage.text) for text in said)


def at_hand(question: Question) -> str:
    """Describe what the agent has just been told, and what it is about to do."""
    evidence, draft = question.evidence, question.draft
    told = evidence.news or "\n".join(turn.text[:LONGEST] for turn in evidence.run.turns(evidence.steps)[1:])
    if not (draft and (values := values_in(draft.calls))):
        return f"{told}\n{full_text(draft.turn) if draft else ''}"
    named = (f"{name} {value if len(value) <= _LONGEST_SOUGHT else ''}" for name, value in values)
    return " ".join([told, *sorted({call.name for call in draft.calls}), *named])


def _backwards(question: Question) -> Iterator[Passage]:
    """Yield, newest first, each turn that calls nothing, and the arguments of each call with named values."""
    evidence = question.evidence
    for step in (*range(evidence.steps, 0, -1)[:_LOOK_BACK], 0):
        for turn in reversed(evidence.run.turns(step)):
            named = (call for call in turn.calls if values_in([call]))
            yield from (Passage("agent", step, call.name, text=call.arguments) for call in named)
            if not turn.calls:
                yield Passage(turn.source, step, turn.tool, text=turn.text.strip())


def _fields(question: Question, name: str) -> Iterator[Field]:
    in_json = re.compile(rf'"{name}": ?"([^"\\]{{1,100}})"')
    for passage in _backwards(question):
        if value := _values_passed(passage, question.evidence.run).get(name):
            yield Field(name, value, passage._replace(text=f"{name}={value}"))
        elif passage.source == "tool" and (found := in_json.search(passage.text, 0, _MOST_SCANNED)):
            yield Field(name, found[1], passage._replace(text=found[0]))


class Threshold(NamedTuple):
    """The scores that a match must reach."""

    rarity: float  # as `StepMatch.rarity`
    of_best: float  # a share of the best match's score


STRONG, WEAK, FAINT = Threshold(2.0, 0.6), Threshold(0.5, 0.4), Threshold(0.3, 0.3)


def matches(question: Question, threshold: Threshold, *, prose: bool = False) -> Iterator[Passage]:
    """Find dropped passages that share rare words with the agent's task at hand, and their corrections.

    For a draft, or with `prose`, they must offer a name that is out of sight. `prose` also leaves out JSON.
    """
    run, query = question.evidence.run, at_hand(question)
    hits, wanted = question.evidence.search(query), set(keywords(query))
    tools = {call.name for call in question.draft.calls} if question.draft else set()
    topic = set(keywords(question.evidence.news)) - {"error"}
    results = [hit.passage for hit in hits if asked(hit.passage, run)]

    def fits(passage: Passage) -> bool:
        if passage.source == "system" or question.in_context(passage.text):
            return False
        needs_a_name = prose or question.draft or passage.source == "agent"
        if needs_a_name and not lost_names(passage, question):
            return False
        if passage.tool in tools and topic.isdisjoint(keywords(f"{asked(passage, run)} {passage.text}")):
            return False  # it matches the draft by the tool's name alone
        is_json = passage.text.startswith(("{", "[{"))
        return not (prose and is_json) and not _is_about_another(passage, results, wanted, run)

    best = [hit for hit in hits if hit.rarity >= threshold.rarity and fits(hit.passage)][:_MOST_MATCHES]
    for passage in (hit.passage for hit in best if hit.score >= threshold.of_best * best[0].score):
        yield passage._replace(text=_gist(passage.text, wanted))
        yield from islice(_corrections(question, passage), 1)


def _is_about_another(passage: Passage, results: list[Passage], wanted: set[str], run: Run) -> bool:
    """Whether a result matches only by what its tool gave for other things too, such as a field's name.

    So does one for `orders_archive`, if there is one for `orders` and nobody spoke of an archive.
    """
    alike = {asked_with(other, run): other for other in results if other.tool == passage.tool}
    if passage not in results or len(alike) < 2:
        return False
    about = _argument_words(passage, run)
    if any(
        plain and plain <= wanted and plain < about and wanted.isdisjoint(about - plain)
        for plain in (_argument_words(other, run) for other in alike.values())
    ):
        return True
    common = set.intersection(*(set(keywords(f"{passage.tool} {other.text}")) for other in alike.values()))
    return wanted.isdisjoint([*keywords(asked_with(passage, run)), *(set(keywords(passage.text)) - common)])


def _corrections(question: Question, passage: Passage) -> Iterator[Passage]:
    """Find a later turn of the user, or a later result about the same thing, that brought another name."""
    run = question.evidence.run
    about = names_in(f"of {asked_with(passage, run)}")  # so that a first capital counts
    for step in range(passage.step + 1, min(passage.step + _FOLLOWS_WITHIN, question.evidence.steps) + 1):
        for result in (result for result in run.steps[step - 1].results if result.source == passage.source):
            later = Passage(result.source, step, result.tool, text=result.text.strip()[:LONGEST])
            follows = later.source == "user" or any(name in later.text for name in about)
            if follows and lost_names(later, question):
                yield later


def _argument_words(result: Passage, run: Run) -> set[str]:
    """Return the words in the values of the call behind a result, with each identifier in its parts."""
    call = call_behind(result, run)
    values = " ".join(map(format_value, call.input.values() if call else ()))
    return set(keywords(values[:_MOST_READ].replace("_", " ")))


def _gist(text: str, wanted: set[str]) -> str:
    if len(text) <= LONGEST:
        return text
    best = max(sentences(text), key=lambda words: len(wanted.intersection(keywords(words))), default=text)
    return best[:LONGEST]


def names_in(text: str) -> list[str]:
    """Return the names, ids and numbers in a text, which an agent cannot work out again once lost."""
    return [name for name in _NAME.findall(text[:_MOST_READ]) if len(name) > 2]


def has_one_name(text: str) -> bool:
    """Whether a text names just one thing, whose name may have several words."""
    return bool(names := names_in(text)) and " ".join(names) in text


def lost_names(passage: Passage, question: Question) -> list[str]:
    """Return the names in a passage, or the values of a call, that the agent's context no longer holds."""
    names = _values_passed(passage, question.evidence.run).values() or names_in(passage.text)
    return [name for name in names if not question.in_context(name)]


def _values_passed(passage: Passage, run: Run) -> dict[str, str]:
    """If a passage is the arguments of a call, return their values by name."""
    calls = run.turns(passage.step)[0].calls if passage.source == "agent" and passage.tool else ()
    return dict(values_in(call for call in calls if call.arguments == passage.text))


def quoted(passage: Passage, run: Run, doubts: Iterable[str] = ()) -> Recall:
    who, words = f"From {origin(passage)}", one_line(passage.text, len(passage.text))
    if call := asked(passage, run):
        who = f"At step {passage.step}, `{call}` gave"
    elif passage.source == "agent" and passage.tool and not passage.run:
        who = f"At step {passage.step}, {passage.tool} was called with"
    sentence = f"{who}: {words}" if words[:1] == words[-1:] == '"' else f'{who}: "{words}"'
    return Recall(sentence, quote=passage.text, doubts=tuple(doubts))


def call_behind(passage: Passage, run: Run) -> Call | None:
    """Return the call that gave this result, if that is clear."""
    if passage.source != "tool" or passage.run:
        return None
    calls = [call for call in run.turns(passage.step)[0].calls if call.name == passage.tool]
    return calls[0] if len(calls) == 1 else None


def asked(passage: Passage, run: Run) -> str:
    """Write the call that gave this result on one line, or return ""."""
    return one_line(describe(call), 100) if (call := call_behind(passage, run)) else ""


def asked_with(passage: Passage, run: Run) -> str:
    """Write only the arguments of the call that gave this result."""
    return one_line(call.arguments, 100) if (call := call_behind(passage, run)) else ""
