"""Guess whether later words correct earlier ones. A small model is not offered words that may be outdated."""

import re

from ..._support.terms import keywords
from ..rules.statements import forbids, subject_of, withdrawal
from ..rules.text import sentences

_REVERSAL = re.compile(
    r"(?i)\b(?:actually|instead|no longer|any ?more|forget|ignore|disregard|never ?mind|scratch that"
    r"|after all|changed my mind|go ahead|feel free|you (?:can|may)|switch(?:ed)? to|from now on"
    r"|(?:ok(?:ay)?|fine|allowed|free) (?:to|now|again)|I take .{0,20}back)\b"
)


def may_correct(words: str, later: str) -> bool:
    """Whether a later turn takes some words back, or changes its mind about the same subject."""
    subject = subject_of(words)
    said = (one for one in sentences(later) if not (one.endswith("?") or " ".join(words.split()) in one))
    for clause in (clause for one in said for clause in re.split(r"(?i);|\bbut\b", one)):
        shared = subject.intersection(keywords(clause))
        is_about_it = shared and len(shared) >= min(2, len(subject) / 2)
        if is_about_it and reverses(clause) and not (forbids(clause) and forbids(words)):
            return True
    return bool(withdrawal(words, later))


def reverses(words: str) -> bool:
    """Whether some words sound like a change of mind."""
    return bool(_REVERSAL.search(words))
