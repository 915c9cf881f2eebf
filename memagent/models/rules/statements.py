"""What a person's sentences do: state a requirement, make it a standing one, or take one back."""

import re
from functools import lru_cache

from ..._support.terms import keywords
from .bans import bans_in
from .checks import checks_in
from .text import Statement, sentences, statements

_LONGEST = 400

NEGATION = (
    r"never|do not|don[’']?t|(?:must|should|shall|may|can|are|is) ?not|(?:must|should|can)n?[’']t|avoid"
    r"|under no circumstances|refrain from"
)
_REQUIREMENT = re.compile(
    rf"(?i)\b(?!(?:are|is) ?not\b(?! allowed| permitted| to\b))(?:{NEGATION}|must|always|only|should|shall"
    r"|make sure|ensure|required?|at (?:most|least)|no more than|prefers?|remember|from now on|going forward"
    r"|in (?:the )?future, (?!I\b|we\b|it\b|my\b|th[aeiy]|maybe)\w+"
    r"|(?:leave|keep) .{1,80} (?:alone|untouched|unchanged|intact|the same|as (?:it )?is)"
    r"|without (?:modify|chang|edit|touch|us)ing|(?:is|are|as) (?:read-only|off[ -]limits|forbidden|frozen)"
    r"|use .{1,40}\b(?:not|instead of|rather than))\b|^no (?:changes|edits)\b|必须|不要|不得|禁止|只能"
)
# What people say about themselves, in the words of a rule.
_SELF_REPORT = re.compile(
    r"(?i)\bI(?:[’']m| am)?(?: \w+ly| just| still)? (?:(?:don[’']?t |do not |can[’']t |can ?not )?remember"
    r"|don[’']?t|do not|can[’']?t|can ?not|never|should|must|only)\b"
    r"(?! (?:ever )?(?:want|like|eat|use|need you|allow)\b)"
    r"|\b(?:never ?mind|don[’']t worry|do not (?:need|have) to|don[’']t (?:need|have) to)\b"
)
_STANDING = re.compile(
    r"(?i)\b(?:from now on|going forward|in (?:all )?future|in the future(?=,)|for (?:all )?future|as a rule"
    r"|in general|(?:every|each) time|whenever|never .{1,80} again)\b"
    r"|(?:^don[’']t|please don[’']t|do not|,) ever\b"
    r"|(?:^|[,:;]\s*|\b(?:please|and|but|you(?: should| must)?|I|we) )always\b"
    r"(?! (?:had|been|thought|get|an?|the|so|happy|glad|nice|good|great)\b)"
    r"|(?:^|\bplease |\band )remember(?: that|:| I|,| this| my)"
    r"|^we (?:only |never |don[’']t |do not )?use .{1,60}\b(?:here|in this (?:repo\w*|project|codebase))\b"
    r"|^in this (?:repo\w*|project|codebase),? (?:we|never|use)\b"
    r"|以后|总是|记住"
)
_PREFERENCE = re.compile(
    r"(?i)(?:\w+, )?(?:I|we)(?: \w+ly)? prefer (?!.*\b(?:an?|the|th(?:at|is)|it|if)\b|.*\b\d)"
)
_ONLY_NOW = re.compile(
    r"(?i)\b(?:yet|for now|right now|at the moment|today|tonight|this time|until|just this once"
    r"|(?:this|that) (?:\w+ )?(?:task|one|order|change|session|chat))\b"
)
_FOR_A_WHILE = re.compile(r"(?i)\b(?:yet|for now|right now|at the moment|until|before I)\b|暂时|先不")
_GO_AHEAD = re.compile(
    r"(?i)\b(?:go ahead|go for it|proceed|do it|approved|you (?:can|may) (?:now|start)|now you (?:can|may))\b"
    r"|^(?:(?:ok(?:ay)?|yes|good|great|thanks|please|now)\W+)*(?:fix|implement|apply|make|start)\b|可以了"
)
_RETRACTS = re.compile(
    r"(?i)^(?:\w+, )?(?:please |you can )?(?:(?:forget|ignore|disregard|scratch|drop|I take back) "
    r"(?:what I (?:said|told you)|(?:the|that|my) (?:\w+ )?(?:rule|instruction|preference))"
    r"|forget that)(?: about| on)?(.*)"
)
_PERMITS = re.compile(
    r"(?i)\b(?:you (?:can|may)|feel free to|(?:ok(?:ay)?|fine|allowed|free) to"
    r"|we(?:[’']ve| have)? (?:switched|moved) to)"
    r" (?!not\b)(.+)"
)
_FOR_GOOD = re.compile(
    r"(?i)\b(?:actually|now|again|after all|changed my mind|going forward|switched|moved)\b"
)
_GIVES_UP = re.compile(
    r"(?i)(?:\b(?:we(?:[’']ve| have)? (?:dropped|removed|abandoned)|stop(?:ped)? using"
    r"|(?:I|we)(?: am|[’']m| are|[’']re)? no longer|(?:switch|mov|migrat)\w+ (?:away )?(?:from|off)"
    r"|(?:use|switch(?:ed)? to) \S+ instead of)|\b(?:I|we)(?: am|[’']m| do)? ?(?:not"
    r"|n[’']t)(?=.* any ?more)) (.+?)(?: to (?=\w+\W*$)(?<!allergic to )|[,;]|$)"
)
_CORRECTS = re.compile(r"(?i)\b(?:actually|instead|correction|changed my mind)\b")
_FILLER = frozenset(
    keywords(
        """actually again always anything anymore avoid cannot change don edit ensure file forward future
        going instead keep leave like modify more must need never only prefer remember shall sure t touch use
        using want"""
    )
)


def requirements(text: str) -> list[str]:
    """Return the words of each requirement that a text states."""
    return [statement.words for statement in stated(text)]


@lru_cache(maxsize=64)
def stated(text: str) -> tuple[Statement, ...]:
    """Return the statements of a text that require something."""
    return tuple(filter(_requires, statements(text)))


def is_watched(rule: str) -> bool:
    """Whether code can tell when a rule is broken."""
    return bool(bans_in(rule) or checks_in(rule))


def _requires(statement: Statement) -> bool:
    words = statement.words
    if not 6 <= len(words) <= _LONGEST or words.rstrip("*")[-1:] in "?:？":
        return False
    plain = _SELF_REPORT.sub("", " ".join(statement.quote.split()))
    return statement.is_listed or bool(_REQUIREMENT.search(plain)) or is_watched(words)


def is_for_some_cases(rule: str) -> bool:
    """Whether a rule begins like "For releases, …". Code can apply it only to the task that it came with."""
    return bool(re.match(r"(?i)\W*for (?!all |future |this (?:repo|project))", rule))


def holds_in_general(rule: str) -> bool:
    """Whether a rule is meant for the rest of the conversation, and not only for the task at hand."""
    is_limited = _ONLY_NOW.search(rule) or is_for_some_cases(rule)
    return bool(re.search(r"(?i)\bnever\b", rule) or _STANDING.search(rule)) and not is_limited


def is_standing(requirement: str, asked: str = "") -> bool:
    """Whether it is meant for later tasks too. A preference that the agent has just `asked` about is not."""
    unasked = _PREFERENCE.match(requirement) and not subject_of(requirement) & set(keywords(asked))
    return bool(unasked or _STANDING.search(requirement)) and not _ONLY_NOW.search(requirement)


def restates(rule: str, later: str) -> bool:
    """Whether a later turn states the rule itself, in much the same words."""
    subject = subject_of(rule)
    return bool(subject) and any(subject <= set(keywords(sentence)) for sentence in requirements(later))


def may_take_back(later: str) -> bool:
    """Whether a turn has any words that could take a rule back. This is cheaper than trying each rule."""
    patterns = (_GO_AHEAD, _RETRACTS, _PERMITS, _GIVES_UP, _CORRECTS)
    return any(pattern.search(one[:_LONGEST]) for one in sentences(later) for pattern in patterns)


def withdrawal(rule: str, later: str) -> str:
    """Return the sentence of a later turn that plainly takes a rule back, or ""."""
    for sentence in sentences(later):
        if len(sentence) > _LONGEST or sentence.endswith("?") or " ".join(rule.split()) in sentence:
            continue
        if _FOR_A_WHILE.search(rule) and _GO_AHEAD.search(sentence) and not forbids(sentence):
            return sentence
        is_limited = _ONLY_NOW.search(sentence) or re.search(
            r"(?i)\b(?:if|when|once|too|also|as well)\b", sentence
        )
        if not (is_limited and is_standing(rule)) and _takes_back(rule, sentence):
            return sentence
    return ""


def _takes_back(rule: str, sentence: str) -> bool:
    """Whether a sentence retracts a rule, allows all that it forbids, or gives up what it asks for."""
    wanted, *banned = re.split(rf"(?i)\b(?:{NEGATION}|not|no|leave|instead of)\b", rule, maxsplit=1)
    if found := _RETRACTS.search(sentence):
        return _is_about(found[1], rule)
    if (
        banned
        and (found := _PERMITS.search(sentence))
        and (_FOR_GOOD.search(sentence) or not is_standing(rule))
    ):
        # "You can run the tests" does not allow to edit them, and one file is not the whole folder.
        return subject_of(found[1]) == subject_of(_STANDING.sub("", banned[0])) != set()
    if any(_is_about(thing, wanted) for thing in _GIVES_UP.findall(sentence)):
        return True
    return not banned and bool(_CORRECTS.search(sentence)) and _frame(rule) == _frame(sentence) != ""


def _is_about(words: str, rule: str) -> bool:
    """Whether some words name a part of a rule, and nothing else."""
    return set() < subject_of(words) <= subject_of(rule)


def _frame(sentence: str) -> str:
    """Return what a sentence gives a single value to: "my address is", "I prefer … seats", "answer in"."""
    found = re.search(
        r"\b(my \w+(?: \w+)? is) |\b(i prefer) \w+ (\w+)|(?:^|, |always )(\w+ (?:in|with|to)) ",
        sentence.lower(),
    )
    return " ".join(filter(None, found.groups())) if found else ""


def subject_of(rule: str) -> set[str]:
    """Return the words that say what a rule is about."""
    return set(keywords(re.sub(r"(?i)make sure", "", rule))) - _FILLER


def forbids(words: str) -> bool:
    return bool(re.search(rf"(?i)\b(?:{NEGATION}|leave .{{1,80}} alone)\b", _SELF_REPORT.sub("", words)))
