"""Is a call the tool or the command that a prohibition names?"""

import re
from pathlib import PurePosixPath

from ..._support.terms import keywords
from ...memory.effects import only_reads, words_of_name
from ...run import Call
from .bans import Ban, telling
from .deeds import commands

_ANY_SUCH = re.compile(r"(?i)any|new|additional|(?:(?:your|the|these) )?(?:changes|work)$")


def named_action(ban: Ban, call: Call) -> str:
    """The tool or the command of this call that the ban names, or ""."""
    verb, wanted = [] if ban.verb == "run" else ban.verb.split("-"), telling(ban.thing)
    said = set(keywords(" ".join([*verb, *wanted])))
    tool = set(keywords(" ".join([call.name, *words_of_name(call.name)])))
    if said and said <= tool and not only_reads(call):
        return call.name
    any_such = bool(_ANY_SUCH.match(ban.thing))
    for words in commands(call):
        excepted = set(keywords(ban.exception)) & set(words)
        if not excepted and _runs(verb, [] if verb and any_such else wanted, words):
            return " ".join(words)
    return ""


def _runs(verb: list[str], wanted: list[str], words: list[str]) -> bool:
    program = PurePosixPath(words[0]).name
    if not verb:
        first, *rest = [PurePosixPath(word).name or word for word in wanted] or [""]
        return (first == program or (first.startswith("--") and first in words)) and _has(words, rest)
    # The verb is the program or its subcommand, as in `git push`.
    *manner, stem = verb
    forms = {stem, f"{stem}e", stem[:-1] if stem[-2:-1] == stem[-1:] else stem}
    return bool(forms & {program, *words[1:2]}) and _has(words, [*manner, *wanted])


def _has(words: list[str], wanted: list[str]) -> bool:
    said = {*words, *keywords(" ".join(words))}
    if any(re.fullmatch(r"-[a-zA-Z]*f[a-zA-Z]*", word) for word in words):
        said |= {"force", "--force"}
    return all(word in said or (word[0] != "-" and set(keywords(word)) <= said) for word in wanted)
