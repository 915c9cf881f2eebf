"""Read a requirement as prohibitions, each a verb and the thing that it must not be done to."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ..._support.terms import keywords
from .statements import NEGATION


class Ban(NamedTuple):
    verb: str  # "change", "delete", "run", or one that names an action itself, such as "push"
    thing: str
    exception: str = ""


_FAMILIES = {
    "change": "modify edit change touch alter update overwrite rewrite write patch rename move mess tamper",
    "delete": "delete remove erase wipe",
    "run": "run use call invoke execute",
}
_FAMILY = {verb: family for family, verbs in _FAMILIES.items() for verb in verbs.split()}
_SOFTENERS = r"(?:(?:allowed|permitted|supposed|try|attempt|to|ever|directly|manually|actually|you|should) )*"
_ACTIVE = re.compile(
    rf"(?i)\b(?:{NEGATION}|without|not to)\W{{1,4}}{_SOFTENERS}(?:make (?:any )?(?=change|edit))?"
    r"(?P<verbs>[`\w./-]+(?:(?:,? or |, |/)(?:[a-z]+(?<!s))(?=[ ,]))*)\W*?(?: (?P<thing>.*)|$)"
)
_PASSIVE = re.compile(
    rf"(?i)^(?P<thing>.+?) (?:(?:must|should) )?(?:{NEGATION})(?: to)? be (?P<verbs>\w+ed(?: or \w+)?)\b"
)
_FROZEN = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"\b(?:leave|keep|treat) (.+?) (?:alone|untouched|unchanged|as (?:it )?is|as read-only)",
        r"^(.+?) (?:is|are) (?:read-only|off[ -]limits|frozen)",
        r"^(.+?) (?:must|should) (?:stay|remain) (?:unchanged|untouched)",
        r"^no (?:changes|edits) (?:to|in|under) (.+)",
        rf"^(.+)\((?:{NEGATION}) (?:modify|edit|change|touch)\)",
    )
]
_OTHER_THAN = re.compile(r"(?i)\buse \S+(?: \S+){0,3}?,? \(?(?:not|never|instead of|rather than) ([^,;)]+)")
_EXCEPTION = re.compile(r"(?i)[,(]? ?\b(?:except|other than|apart from|besides|outside)\b")
# With one of these, code cannot tell whether the prohibition applies.
_CONDITIONAL = re.compile(r"(?i)\b(?:if|when|while|that|which|whose)\b")
# "Users cannot edit tests" reports a bug, and "Your program must not invoke X" lets the agent run X.
_ABOUT_OTHERS = re.compile(
    r"(?i)\b(?!(?:you|we|agent|assistant|and|but|also)\b)\w+ can(?: ?not|[’']t) (?!be\b)"
    r"|\b(?:program|binary) (?:must|should|may) not (?=invoke|call|run|execute)"
)
_ONLY = re.compile(
    r"(?i)\bonly (edit|modify|change|touch) (?:files (?:in|under|inside) )?(?=(?:[`\"][^`\"]*|[\w.-]*)[/\\])"
)
_THING_ENDS = re.compile(
    r"(?i);|\s[–—]\s|—|,? (?:but|because|since|so|instead|unless|until|without|before|in order|as they|yet"
    r"|again|for now|in any way|at all)\b|, (?:use|just|only|they|it|we|I|fix|and|which)\b|[.!](?:\s|$)"
)
_GENERIC = frozenset(
    keywords(
        """anything case code command content dir directly directory etc existing file folder inside provided
        source suite tool under unit within"""
    )
)


@lru_cache(maxsize=1024)
def bans_in(requirement: str) -> list[Ban]:
    """Return the prohibitions that one sentence states."""
    # The items of a list become a series.
    sentence = " ".join(re.sub(r"\n\s*(?:[-*•]|\d+[.)])\s+", ", ", requirement).replace("**", "").split())
    sentence = re.sub(r"(?i)\bforce push", "force-push", _ONLY.sub(r"never \1 any files except ", sentence))
    stated, *exception = _EXCEPTION.split(sentence, maxsplit=1)
    return [Ban(verb, thing, "".join(exception)) for verb, thing in dict.fromkeys(_bans(stated))]


def specific_words(thing: str) -> list[str]:
    """Return the words and flags of a forbidden thing, without generic ones such as "file"."""
    words = re.findall(r"[\w./=-]*\w", thing)
    return [word for word in words if word.startswith("-") or set(keywords(word)) - _GENERIC]


def _bans(sentence: str) -> Iterator[tuple[str, str]]:
    for clause in re.split(rf"(?i)(?:;|,? and|,? but|,) (?=(?:please )?(?:{NEGATION})\b)", sentence):
        found = _PASSIVE.search(clause) or _ACTIVE.search(_ABOUT_OTHERS.sub("", clause))
        if found and not _CONDITIONAL.search(_THING_ENDS.split(clause, maxsplit=1)[0]):
            thing = _THING_ENDS.split(f" {found['thing'] or ''}", maxsplit=1)[0].strip(" ,:")
            for verb in re.split(r",? or |, |(?<=\w)/(?=\w)", found["verbs"].strip("`.")):
                yield _family_of(verb.lower()), thing
        for pattern in _FROZEN:
            yield from (("change", thing) for thing in pattern.findall(clause))
    yield from (("run", _THING_ENDS.split(thing)[0]) for thing in _OTHER_THAN.findall(sentence))


def _family_of(verb: str) -> str:
    """Return the family of a verb in any of its forms, or else the verb itself."""
    forms = (word for word in _FAMILY if verb.endswith(("ing", "ed", "s")) and stem(word) == stem(verb))
    return _FAMILY.get(next(forms, verb), verb)


@lru_cache(maxsize=4096)
def stem(word: str) -> str:
    import snowballstemmer  # slow to import, and most rules do not need it

    return str(snowballstemmer.stemmer("english").stemWord(word))
