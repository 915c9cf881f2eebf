"""Tell from the conversation whether a ban has ended, or the user has allowed what it names.

Nothing is deleted for that. In doubt a ban counts as lifted, because a wrong stop costs more than a miss.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..._support.terms import keywords
from ..._support.text import squeeze
from ...memory.bank import Entry
from ...memory.evidence import Evidence
from .commands import operands
from .statements import forbids, holds_in_general
from .text import sentences
from .things import ANYTHING, Ban

_MOST_TURNS = 50
_LONGEST_TURN, _NEARBY = 8000, 150  # characters
_ASKING_TOOLS = ("AskUserQuestion", "ExitPlanMode", "request_user_input")
_AGREES = re.compile(
    r"(?i)\W*(?:y|yes|yep|yeah|yup|ok(?:ay)?|sure|fine|alright|agreed|approved|lgtm|please do"
    r"|do (?:it|that|so)"
    r"|go (?:ahead|for it|on)|proceed|(?:sounds|looks) good|that[’']?s (?:fine|ok)|makes sense)\b"
)
_REFUSES = re.compile(r"(?i)\W*(?:no|nope|not|never|don[’']?t|do not)\b(?! problem| worries)")
_SAME_WORK = re.compile(
    r"(?i)\W*(?:/compact\b.*|(?:please )?(?:continue|keep going|go on|carry on|resume|try again"
    r"|retry)(?: please)?\W*"
    r"|(?:\S+ ){0,4}still (?:fail|broken|wrong|red|not|doesn)\S*(?: \w+){0,2}(?:\W+try again)?\W*)"
)
_CHANGES = re.compile(
    r"(?i)\b(?:add|adjust|amend|bump|chang|clean|correct|creat|delet|drop|edit|extend|modif|mov|patch|put"
    r"|refactor"
    r"|regenerat|remov|renam|replac|rewrit|set|touch|tweak|updat|upgrad|writ)(?:e|y|[a-z]?ing)?\b"
)
_NAMES_ANOTHER_WAY = re.compile(r"(?i)(?<!not )(?<!n[’']t )(?<!dont )\buse\b|\bstop using\b")
_ONLY_LOOKS = re.compile(r"(?i)\b(?:run|read|see|look|check|why|explain|fail\w*|pass\w*)\b")
# Other words with which people ask for the same thing.
_ALSO_ASKED_AS = {
    "commit": "ship pr push land merge checkpoint",
    "push": "ship pr pull publish land upload",
    "pr": "pull ship",
    "markdown": "md doc document documentation readme note plan summary summarize report changelog guide",
    "readme": "doc document documentation",
    "dependency": "dep install package library lib",
    "test": "spec assertion",
    "ci": "workflow pipeline action",
    "workflow": "ci pipeline action",
}
_TOO_COMMON = frozenset(keywords("src lib app git gh run py ts js tsx json yml yaml go rs txt"))


class Exchange(NamedTuple):
    """One turn of the user, and the agent's words that it answers."""

    step: int
    asked: str
    said: str


def exchanges_since(rule: Entry, evidence: Evidence) -> Iterator[Exchange]:
    """Yield the user's turns since a rule was last said, the newest first."""
    words, count = squeeze(rule.quote or rule.content), 0
    is_said_here = rule.source == "user" and not rule.run
    for number in range(evidence.steps, rule.step - 1 if is_said_here else -1, -1):
        turns = evidence.run.turns(number)
        for turn in reversed(turns):
            if turn.source == "user":
                if words in squeeze(turn.text) or (count := count + 1) > _MOST_TURNS:
                    return
                yield Exchange(number, turns[0].text[-2000:] if number else "", turn.text[:_LONGEST_TURN])
            elif turn.source == "tool" and not turn.failed:
                for call in (call for call in turns[0].calls if call.name in _ASKING_TOOLS):
                    yield Exchange(number, f"{call.arguments[:_LONGEST_TURN]}?", "yes")


def is_for_one_task(rule: Entry) -> bool:
    """Whether a rule was said in this chat with no word such as "never" or "from now on"."""
    return rule.source == "user" and not (rule.run or rule.lasting or holds_in_general(rule.content))


def is_other_work(exchange: Exchange) -> bool:
    """Whether a turn may start other work. "Continue" and "it still fails" do not, and nor does a refusal."""
    is_refusal = "?" in exchange.asked and _REFUSES.match(exchange.said) and len(exchange.said) < 80
    return not (is_refusal or _SAME_WORK.fullmatch(exchange.said))


def lifted_at(ban: Ban, rule: Entry, evidence: Evidence, subject: str = "") -> Exchange | None:
    """Return the last turn that lifts a ban for `subject`, which is the file or package in question."""
    if ban.verb == "call" and rule.source != "user" and not ban.unless_asked:
        return None  # a customer cannot waive the operator's rule
    in_chat = is_for_one_task(rule)
    # "Use pnpm, not npm" and "don't push to main" say how to work, whatever the work is.
    is_about_manner = ban.verb == "run" and (ban.branch or _NAMES_ANOTHER_WAY.search(rule.content))
    # Any task may be the request that "Don't change code without asking" waits for.
    is_any_task_enough = (
        ban.verb == "change" and ban.unless_asked and (ban.target == ANYTHING or ban.kind == "code")
    )
    for exchange in exchanges_since(rule, evidence):
        is_question = "?" in exchange.asked
        agrees = bool(exchange.asked and _AGREES.match(exchange.said))
        answers = agrees or (is_question and not _REFUSES.match(exchange.said))
        if (
            is_any_task_enough
            or _asks_for(ban, subject, exchange.said)
            or (answers and _names(ban, subject, exchange.asked))
            or (agrees and is_question and (in_chat or ban.unless_asked))
            or (in_chat and not is_about_manner and is_other_work(exchange))
        ):
            return exchange
    return _asked_beside(ban, rule, evidence, subject)


def _asked_beside(ban: Ban, rule: Entry, evidence: Evidence, subject: str) -> Exchange | None:
    """Find a request in the ban's own turn: "Add a test to test_a.py, but don't change the tests"."""
    if rule.source != "user" or rule.run or not (subject and (ban.kind or ban.target == ANYTHING)):
        return None
    turns = (turn.text for turn in evidence.run.turns(rule.step) if turn.source == "user")
    before, _, after = next((text for text in turns if rule.quote in text), "").partition(rule.quote or " ")
    own = re.match(r"(?i)(.*?)\b(?:do not|don[’']?t|never)\b", rule.quote)
    nearby = f"{before[-_NEARBY:]}{own[1] if own else ''}\n{after[:_NEARBY]}"
    name = re.escape(subject.rpartition("/")[2])
    kind = ban.kind or name
    asks = re.search(rf"{_CHANGES.pattern}(?: [\w-]+){{0,3}} (?:{kind}s?\b(?! pass)|\S*{name})", nearby)
    return Exchange(rule.step, "", asks[0]) if asks and not forbids(nearby) else None


def _asks_for(ban: Ban, subject: str, said: str) -> bool:
    clauses = (
        part
        for one in sentences(said)
        for part in re.split(r"(?i)[;,] | but | and (?=don|do not|never)", one)
    )
    for clause in (clause for clause in clauses if not forbids(clause) and _names(ban, subject, clause)):
        if ban.verb not in ("change", "delete", "create") or ban.unless_asked:
            return True
        # "Make the tests pass" names the tests, and does not ask to change them.
        names_the_file = bool(subject) and subject.rpartition("/")[2] in clause
        allows = names_the_file or re.search(r"(?i)\b(?:fix|allowed|fine|ok|forget|ignore)\b", clause)
        if _CHANGES.search(clause) or (allows and not _ONLY_LOOKS.search(clause)):
            return True
    return False


def _names(ban: Ban, subject: str, text: str) -> bool:
    """Whether some words name the banned thing."""
    said = set(keywords(text))
    if ban.verb == "run":
        flags = [word for word in ban.target.split() if word.startswith("--")]
        named = ban.branch or ban.on or " ".join(flags or operands(ban.target.replace(" .", "").split())[-1:])
        wanted = set(keywords(named.replace("--no-verify", "verify hook")))
    elif ban.verb in ("call", "insert"):
        return set(keywords(ban.target.replace("_", " "))) <= said
    else:
        last_part = ban.target.rstrip("/*").rpartition("/")[2] if ban.target != ANYTHING else ""
        name = subject.rpartition("/")[2]
        # The tests of `cart.ts` have its name, so only a loose rule is lifted by a part of a file's name.
        is_loose = ban.unless_asked or ban.target == ANYTHING or ban.verb == "install"
        if (name and name in text) or (is_loose and set() < set(keywords(name.partition(".")[0])) <= said):
            return True
        wanted = set(keywords(f"{last_part} {ban.kind}"))
    wanted = wanted - _TOO_COMMON or wanted
    others = " ".join(_ALSO_ASKED_AS.get(word, "") for word in wanted)
    forms = {_stem(word) for word in said if word.endswith(("ing", "ed")) and word[:3] in " ".join(wanted)}
    return not said.isdisjoint([*wanted, *others.split()]) or bool(forms and forms & set(map(_stem, wanted)))


def _stem(word: str) -> str:
    import snowballstemmer  # slow to import, and most turns do not need it

    return str(snowballstemmer.stemmer("english").stemWord(word))
