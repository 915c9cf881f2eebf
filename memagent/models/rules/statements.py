"""What a person's sentences do: state a requirement, make it a standing one, or take one back."""

import re
from collections.abc import Iterator

from ..._support.terms import keywords

_LONGEST = 400
_NOT_SPOKEN = re.compile(r"(?s)^[ \t]*```.*?(?:^[ \t]*```|\Z)|<!--.*?(?:-->|\Z)", re.MULTILINE)
_BULLET = re.compile(r"\s*(?:[-*•]|\d+[.)])\s+")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)\s+(?=[A-Z\"'`(*])|(?<=[。！？])")

NEGATION = (
    r"never|do not|don[’']?t|(?:must|should|shall|may|can|are|is) ?not|(?:must|should|can)n?[’']t|avoid"
    r"|under no circumstances|refrain from"
)
_REQUIREMENT = re.compile(
    rf"(?i)\b(?!(?:are|is) ?not\b(?! allowed| permitted| to\b))(?:{NEGATION}|must|always|only|should|shall"
    r"|make sure|ensure|required?|at (?:most|least)|no more than|prefers?|remember|from now on|going forward"
    r"|in (?:the )?future, (?!I\b|we\b|it\b|my\b|th[aeiy]|maybe)\w+"
    r"|(?:leave|keep) .{1,80} (?:alone|untouched|unchanged|as (?:it )?is)"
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
_REVERSAL = re.compile(
    r"(?i)\b(?:actually|instead|no longer|any ?more|forget|ignore|disregard|never ?mind|scratch that"
    r"|after all|changed my mind|go ahead|feel free|you (?:can|may)|switch(?:ed)? to|from now on"
    r"|(?:ok(?:ay)?|fine|allowed|free) (?:to|now|again)|I take .{0,20}back)\b"
)
_FILLER = frozenset(
    keywords(
        """actually again always anything avoid cannot change don edit ensure file forward future going
        instead keep leave like make modify must need never only prefer remember shall sure t touch use
        want"""
    )
)


def sentences(text: str) -> Iterator[str]:
    """Each as it stands in the text, so that it can be quoted. Code and comments are nobody's words."""
    for part in _NOT_SPOKEN.split(text):
        for paragraph in _paragraphs(part):
            bullet = _BULLET.match(paragraph)
            for sentence in _SENTENCE_END.split(paragraph[bullet.end() if bullet else 0 :]):
                if sentence := sentence.strip():
                    yield sentence


def _paragraphs(text: str) -> Iterator[str]:
    """A wrapped line joins the one before it. So do the short items of a list that a requirement opens."""
    held, opens_list = "", False
    for line in text.splitlines():
        wrapped = line.strip()[:1].islower() and held[-1:] not in ("", ".", ":", "!", "?", "`")
        item = opens_list and _BULLET.match(line) and not _REQUIREMENT.search(line)
        if (wrapped and not _BULLET.match(line)) or (item and len(held) + len(line) < _LONGEST):
            held = f"{held}\n{line.rstrip()}"
            continue
        yield held
        held = line.rstrip()
        opens_list = held.rstrip("*").endswith(":") and bool(_REQUIREMENT.search(held[-_LONGEST:]))
    yield held


def requirements(text: str) -> list[str]:
    return [sentence for sentence in sentences(text) if _requires(sentence)]


def _requires(sentence: str) -> bool:
    if not 6 <= len(sentence) <= _LONGEST or sentence.rstrip("*")[-1:] in "?:？":
        return False
    return bool(_REQUIREMENT.search(_SELF_REPORT.sub("", " ".join(sentence.split()))))


def is_standing(requirement: str, asked: str = "") -> bool:
    """Whether it is meant for later tasks too. A preference that the agent has just `asked` about is not."""
    unasked = _PREFERENCE.match(requirement) and not _subject(requirement) & set(keywords(asked))
    return bool(unasked or _STANDING.search(requirement)) and not _ONLY_NOW.search(requirement)


def restates(rule: str, later: str) -> bool:
    """Whether a later turn states the rule itself, in much the same words."""
    subject = _subject(rule)
    return bool(subject) and any(subject <= set(keywords(sentence)) for sentence in requirements(later))


def withdrawal(rule: str, later: str) -> str:
    """The sentence of a later turn that takes a rule back, or ""."""
    subject = _subject(rule)
    for sentence in sentences(later):
        if len(sentence) > _LONGEST or sentence.endswith("?") or " ".join(rule.split()) in sentence:
            continue
        if _FOR_A_WHILE.search(rule) and _GO_AHEAD.search(sentence) and not forbids(sentence):
            return sentence
        for clause in re.split(r"(?i);|\bbut\b", sentence):
            shared = subject.intersection(keywords(clause))
            about_it = len(shared) >= min(2, len(subject) / 2) and shared
            if about_it and _REVERSAL.search(clause) and not (forbids(clause) and forbids(rule)):
                return sentence
    return ""


def reverses(words: str) -> bool:
    return bool(_REVERSAL.search(words))


def _subject(rule: str) -> set[str]:
    return set(keywords(rule)) - _FILLER


def forbids(words: str) -> bool:
    return bool(re.search(rf"(?i)\b(?:{NEGATION}|leave .{{1,80}} alone)\b", _SELF_REPORT.sub("", words)))
