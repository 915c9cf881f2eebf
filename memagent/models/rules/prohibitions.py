"""Does a reply do what a stated prohibition names?"""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from ..._support.terms import keywords
from ..._support.text import one_line
from ...memory.actions import calls_of
from ...memory.agent import Question
from ...memory.effects import FileChange, commands_run, file_changes, only_reads, start_folders, words_of_name
from ...run import Call, Step, Turn
from .bans import Ban, bans_in, specific_words, stem
from .recall import Recall, retold

_LOOK_BACK = 200  # steps
# What parts the items of a series, outside of backticks.
_SERIES = re.compile(r"(?i)(?:[,()]|\b(?:and|or|nor|like|such as)\b)(?=[^`]*(?:`[^`]*`[^`]*)*$)")
_CONDITION = re.compile(r"(?i)\b(?:if|unless|when|until|before|without|only)\b")
# A path in quotes may hold spaces and commas.
_PATH = re.compile(
    r'[`"]([^`"\s][^`"]*?(?:/[^`"]*|\.[A-Za-z]\w*))[`"]'
    r"|([\w.*~@+-]*/[\w./*@+-]*|(?!e\.g|i\.e)(?<![\w.])[\w*@+-]*\.[A-Za-z][\w.]*)"
)
_EVERYTHING = re.compile(
    r"(?i)(?:to )?(?:anything|any(?: of the)? (?:source )?(?:code|files?)|(?:the )?code)"
)
_ANY_SUCH = re.compile(r"(?i)any|new|additional|(?:(?:your|the|these) )?(?:changes|work)$")
_Effects = list[tuple[Call, list[tuple[FileChange, FileChange]]]]


def breaches(question: Question) -> Iterator[Recall]:
    """Find breaches by the draft, or else by the last step. Each prohibition speaks once in a user's turn."""
    evidence = question.evidence
    steps = evidence.run.steps[max(evidence.steps - _LOOK_BACK, 0) : evidence.steps]
    if question.draft:
        reply, actor = question.draft.turn, "This draft"
    elif steps and question.unread and not question.schedule.checks_drafts:
        reply, actor, steps = steps[-1].reply, f"Step {evidence.steps}", steps[:-1]
    else:
        return
    effects = _effects(reply, steps)
    stopped = {stop.reminder.text for stop in evidence.stops_in_this_turn()}
    for entry in (entry for entry in question.bank if entry.binding):
        if not (question.draft or entry.run or entry.step < evidence.steps):
            continue  # it was said after that step
        rule = entry.content if entry.source == "operator" else entry.quote or entry.content
        for ban in (part for whole in bans_in(rule) for part in _parts(whole)):
            what = _breach(ban, effects, steps)
            if not what or _asked_for(ban, rule, steps) or _broken_before(ban, steps):
                continue
            if not any((sentence := f"{retold(entry)} {actor} {what}.") in text for text in stopped or {""}):
                yield Recall(sentence, entry.name)


def _parts(ban: Ban) -> list[Ban]:
    """Split a ban that lists several things into one ban for each."""
    if ban.verb not in ("change", "delete", "run"):
        return [ban]
    parts = (part.strip(" '") for part in _SERIES.split(ban.thing))
    return [ban._replace(thing=part) for part in parts if part.strip('`"')]


def _effects(reply: Turn, earlier: Sequence[Step]) -> _Effects:
    """Return each call with its changes. Each change is given for both folders where its shell may stand."""
    effects: _Effects = []
    for call in calls_of(reply):
        surely, possibly = start_folders(call, earlier) if file_changes(call) else ("", "")
        effects.append((call, [*zip(file_changes(call, surely), file_changes(call, possibly), strict=True)]))
    return effects


def _breach(ban: Ban, effects: _Effects, earlier: Sequence[Step]) -> str:
    """Say what a reply does that the ban names, or return ""."""
    for call, changes in effects:
        if ban.verb in ("change", "delete"):
            for change, alternative in changes:
                if _covers(ban, change, earlier) and _covers(ban, alternative, earlier):
                    verb = "deletes" if change.kind == "deletes" else "changes"
                    return f"{verb} {one_line(change.path, 120)}"
        if ban.verb != "change" and (action := _named_action(ban, call)):
            return f"runs `{one_line(action, 100)}`"
    return ""


def _in_this_turn(steps: Sequence[Step]) -> Sequence[Step]:
    spoke = (n for n in range(len(steps), 0, -1) if any(r.source == "user" for r in steps[n - 1].results))
    return steps[next(spoke, 0) :]


def _broken_before(ban: Ban, steps: Sequence[Step]) -> bool:
    """Whether the agent has broken the ban since the user spoke. Then it has been told, and has gone on."""
    first = len(steps) - len(_in_this_turn(steps))
    replies = ((steps[index].reply, steps[:index]) for index in range(first, len(steps)))
    return any(_breach(ban, _effects(reply, earlier), earlier) for reply, earlier in replies)


def _asked_for(ban: Ban, rule: str, steps: Sequence[Step]) -> bool:
    """A rule with a condition, such as "without asking", may well be met once the user has had a word."""
    turn = len(steps) - len(_in_this_turn(steps))
    said = " ".join(r.text for r in steps[turn - 1].results if r.source == "user") if turn else ""
    if not said or rule in said or not _CONDITION.search(rule):
        return False
    return bool(re.match(r"(?i)\W*(?:yes|ok|sure|go ahead)", said)) or any(
        _is_verb(ban.verb, word) for word in keywords(said)
    )


def _covers(ban: Ban, change: FileChange, earlier: Sequence[Step]) -> bool:
    """Whether a changed file is one of those that a ban names, by its path or by its kind."""
    if change.kind == "makes" or (ban.verb == "delete" and change.kind != "deletes"):
        return False
    named_paths, exceptions = _paths_in(ban.thing), _paths_in(ban.exception)
    is_unknown = re.search(r"[$`{]", change.path)  # the shell works it out, so it may be an exception
    if ban.exception and (is_unknown or not exceptions or _matches(exceptions, change.path)):
        return False
    if named_paths:
        # A bare name may also be that of a scratch copy.
        exact = "/" in "".join(named_paths) or "/" not in change.path
        return _matches(named_paths, change.path) and (exact or _was_there(change, earlier))
    words = set(keywords(" ".join(specific_words(ban.thing))))
    named = _is_of_kind(change, words) if words else bool(_EVERYTHING.fullmatch(ban.thing.strip('`"')))
    return named and _was_there(change, earlier)


def _paths_in(words: str) -> list[str]:
    return [quoted or bare for quoted, bare in _PATH.findall(words.replace("\\", "/"))]


def _matches(patterns: list[str], path: str) -> bool:
    parts = PurePosixPath(path).parts
    for pattern in patterns:
        named = PurePosixPath(pattern.rstrip(".")).parts
        places = [(named, start) for start in range(len(parts))]
        if pattern.startswith("/") and not path.startswith("/"):  # the agent may stand inside it
            places = [(named[start:], 0) for start in range(2, len(named))]
        for tail, start in places:
            if 0 < len(tail) <= len(parts) - start and all(map(fnmatchcase, parts[start:], tail)):
                return True
    return False


def _is_of_kind(change: FileChange, words: set[str]) -> bool:
    """`tests/a.py` and `a_test.go` are tests. `lib/test/client.py` is a library for writing them."""
    *folders, name = PurePosixPath(change.path).parts or ("",)
    top = 3 if re.match(r"(?:\w:)?/", change.path) else 1
    kinds = [
        f for depth, f in enumerate(folders) if f.rstrip("_").endswith("s") or (depth < top and f.isalpha())
    ]
    # What an agent deletes by its own name alone is nearly always its own litter.
    own_name = [name] if change.kind != "deletes" or name.isalpha() or len(folders) >= top else []
    return words <= set(keywords(" ".join([*kinds, *own_name])))


def _was_there(change: FileChange, earlier: Sequence[Step]) -> bool:
    """Whether it is the project's file, and not one that the agent is making or has made."""
    path = PurePosixPath(change.path)
    ending = "/".join(path.parts[-2:]).lstrip("/")
    for step in earlier:
        calls = [
            call for call in calls_of(step.reply) if any(part in call.arguments for part in path.parts[-2:])
        ]
        for made in (
            made for call in calls for made in file_changes(call) if made.kind in ("writes", "makes")
        ):
            if any(own.match(made.path) for own in (path, path.parent) if made.path.strip("./")):
                return False
        shown = "\n".join(result.text for result in step.results)
        listed = re.search(rf"(?<!\S){re.escape(path.name)}(?!\S)", shown) if path.name in shown else None
        if len(path.parts) == 1:
            if listed or any(path.name in call.arguments[:200].split() for call in calls):
                return True
        elif ending in shown or (listed and calls) or any(ending in call.arguments for call in calls):
            return True
    return change.kind == "edits" or (change.kind == "deletes" and "*" not in path.name)


def _named_action(ban: Ban, call: Call) -> str:
    """Return the tool or the command of this call that the ban names, or ""."""
    verb, wanted = [] if ban.verb == "run" else ban.verb.split("-"), specific_words(ban.thing)
    said = keywords(" ".join([*verb, *wanted]))
    tool = keywords(" ".join([call.name, *words_of_name(call.name)]))
    is_named = (word in tool or (word in verb and any(_is_verb(word, t) for t in tool)) for word in said)
    if said and all(is_named) and not only_reads(call):
        return call.name
    any_such = bool(_ANY_SUCH.match(ban.thing))
    for words in commands_run(call):
        excepted = set(keywords(ban.exception)) & set(words)
        if not excepted and _runs(verb, [] if verb and any_such else wanted, words):
            return " ".join(words)
    return ""


def _runs(verb: list[str], wanted: list[str], words: Sequence[str]) -> bool:
    if not verb:
        first, *rest = [PurePosixPath(word).name or word for word in wanted] or [""]
        is_first = first == words[0] or (first.startswith("--") and first in words)
        return bool(first) and is_first and _has(words, rest)
    # The verb is the program or its subcommand, as in `git push`.
    *manner, action = verb
    return any(_is_verb(action, word) for word in words[:2]) and _has(words, [*manner, *wanted])


def _is_verb(verb: str, word: str) -> bool:
    """Whether a word is a ban's verb. "Avoid pushing" forbids `push`, but "is not pushed" only reports."""
    return word == verb or (verb.endswith("ing") and len(word) <= len(verb) and stem(word) == stem(verb))


def _has(words: Sequence[str], wanted: list[str]) -> bool:
    said = {*words, *keywords(" ".join(words))}
    if any(re.fullmatch(r"-[a-zA-Z]*f[a-zA-Z]*", word) for word in words):
        said |= {"force", "--force"}
    return all(word in said or (word[0] != "-" and set(keywords(word)) <= said) for word in wanted)
