"""Read a rule's words as bans that code can watch.

A ban is made only of words that are all understood. "Never use `sed`" is one, and "Never use `sed` on large
files" is none, because code cannot tell which files are large.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from .things import PATH, QUALIFIER, Ban, Things
from .vocabulary import GIT_COMMANDS

_VERBS: dict[str, str] = {
    "touch": r"(?:hand-)?(?:edit(?:ed|ing)?|modif(?:y|ied|ying))|touch(?:ed|ing)?|(?:mess|tamper) with",
    "change": r"(?:chang|updat|overwrit|rewrit|renam|mov)(?:e|ed|ing)|alter(?:ed|ing)?"
    r"|writ(?:e|ing) (?:to|in)|(?:make (?:any )?)?(?:changes|edits)(?: to| in| under)?",
    "delete": r"(?:delet|remov|eras|wip)(?:e|ed|ing)",
    "create": r"(?:creat|writ|generat)(?:e|ing)|add(?:ing)?|introduce|install(?:ing)?",
    "read": r"read(?:ing)?|open(?:ing)?|view|access|look at",
    "run": r"run(?:ning)?|(?:execut|invok)(?:e|ing)|call(?:ing)?",
    "use": r"us(?:e|ed|ing)|pass",
    "commit": r"commit(?:ted|ting)?|stage|check in",
}
_VERB = re.compile("(?i)(?:" + "|".join(f"(?P<{k}>{v})" for k, v in _VERBS.items()) + r")(?::? |:?$)")
_NEGATION = (
    r"never(?:,? ever)?|do not|don'?t|(?:must|should|shall|may) ?(?:not|never)|(?:must|should)n't|avoid"
    r"|(?:are|is) not (?:allowed|permitted) to|under no circumstances(?: should you)?|refrain from"
    r"|stop(?= \w+ing)|forbidden|prohibited|banned|disallowed|not allowed|off[ -]limits"
)
_CLAUSE_START = (
    r"(?:^\W*?|[,;:(.] ?|\s[-–—]+\s|—|\b(?P<joined>and|but|so) )(?:(?:please|pls|also|and|but|just) )*"
)
# "Users don't edit tests" reports something, so a ban begins its clause or is addressed to the agent.
_FORBIDS = re.compile(
    rf"(?i){_CLAUSE_START}(?:(?:you|claude|(?:the )?(?:agent|assistant)s?) (?=must|sh|may|are|is)"
    rf"|we (?=(?:never|don't|do not) use))?(?:{_NEGATION})(?: (?:commands|actions|operations|do)(?=:))?:? "
    r"|\b(?:without(?= (?:modify|chang|edit|touch|add)ing )|(?:I don't want you|(?:sure|careful) not) to )"
    # "No commits yet" and "(no changes)" are reports.
    r"|(?:^\W*?(?:and |also,? |please,? )?|[,;] (?:and |but )?(?=no (?:new|force|git|`)))no (?!commits yet"
    r"|changes\W*$|`\d+`:)"
)
# Other ways to say a ban, each with its plain form.
_REWORDINGS = [
    (re.compile(pattern, re.IGNORECASE), plain)
    for pattern, plain in [
        (r"\b(?:leave|keep|treat) (.+?) (?:alone|untouched|unchanged|as (?:it )?is|as read-only)",
         r"never edit \1"),
        (r"^(?:(?:things|what|commands) (?:not to do|to (?:avoid|never do)|you must n\w+ do)|don'ts"
         r"|(?:the following|these) (?:\w+ )?are (?:strictly )?(?:forbidden|prohibited|banned"
         r"|not allowed)):", "never:"),
        (r"\binstall anything\b", "install packages"),
        (r"\bwrite (?:any )?code\b", "change code"),
        (r"\b(?:stay|keep) (?:out of|away from) |\bhands off ", "never edit "),
        (r" and (?:must|should) (?:not|never) be (?:\w+ly |hand-)?(?:edited|modified|changed)",
         "; never edit it"),
        (r" (?:to (?:install|manage|add)|for (?:installing|managing)) (?:packages|dependencies|deps)\b", ""),
        (r"^([^,;]+?) (?:is|are) (?:read-only|off[ -]limits|frozen)", r"never edit \1"),
        (r"^([^,;]+?) (?:is|are) (?:strictly )?(?:forbidden|banned|prohibited|not allowed)(?! to)",
         r"never \1"),
        (r"^([^,;]+?) (?:must|should) (?:stay|remain) (?:unchanged|untouched)", r"never change \1"),
        (r"^([^,;]+?) (?:must|should) (?:not|never) be (\w+(?: or \w+)?)", r"never \2 \1"),
        (r" \(((?:not|never) [^()]+)\)", r", \1"),
        (r"(^|[,;:] |\b(?:we|and|always|please|only) )(use (?:(?!(?:for|in|on|to|with) )\S+ ){0,3}?\S+?"
         r"(?: here| in this \w+| for everything)?)(?:,| [-–—]+| and)? \(?(?:not|never|instead of"
         r"|rather than) "
         r"(?:using |running |calling )?(?!use |run |call |using |running |calling )", r"\1\2; never use "),
        (r"(^|[,;:] |\b(?:and|but|please|may|should) )only (?:edit|modify|change|touch) ",
         r"\1; never edit anything except "),
        (r"^only (commit|push) (?:when|if|after) ", r"never \1 unless "),
        (r"^(?:always )?ask(?: me)?(?: first)? before (.+?)\W*$", r"never \1 unless asked"),
        (r"\b(?:to )?(?:ever|directly|manually|actually|proactively|automatically|try to"
         r"|attempt to) (?=[a-z]+\b)"
         r"(?!(?:to|on|into|in|unless|without|or|and|because)\b)", ""),
    ]
]  # fmt: skip
# After one of these, the rest of the sentence holds only sometimes, or is somebody else's.
_HEDGED = re.compile(
    r"(?i)\b(?:if|when(?:ever)?|while|unless|once|after|during|otherwise|says?|said|told|prints?|claims?)\b"
    r"|^\W*(?:in|on|inside|within) (?!this |general|(?:the )?future)[^,:;]*[,:]"
)
_ALWAYS_TRUE = re.compile(r"(?i)\b(?:when|while) (?:you )?(?:commit|push|work\w* (?:in|on) this)\w*")
_NO_COMMAND = re.compile(
    r"(?i)(?:^|[,;:.] )(?:the|these|those|they|it|this|some|our|my|`\d+`|\w+[^s\W]s) [^,;:]*$"
)
_CLAUSE_END = re.compile(
    r"(?i);|\s[-–—]+\s|—|: |(?<=\S)[.!]+(?:\s|$)|\)| \((?!unless|except|without)"
    r"|,? (?:but|because|since|so|as (?:it|they)|(?:and )?(?=never|don't|do not))\b"
    r"|, (?:I|we|it|they|you|which|that|just|only|instead|this|no|always|use|the \w+ (?:is|are))\b"
)
_LIMITED = re.compile(
    r"(?i)\b(?:unless|except(?:ion)?|however|only (?!use|edit|change|modify)\w+"
    r"|(?:fine|ok|okay|allowed) (?:for|in|on|when|if)"
    r"|(?<!`) (?:is|are) (?:fine|ok|okay|allowed)|(?:may|can) (?:still )?use)\b"
)
_EXAMPLES = re.compile(
    r"(?i)(files|folders?|director\w+|commands|code|tests|migrations) \((?:e\.g\.,? |like |such as )?"
    r"((?:[^\s,()]+, )*[^\s,()]+)\)"
)
_UNLESS_ASKED = re.compile(
    r"(?i),? (?:unless|until|without|before|except (?:when|if)) (?:\S+ ){0,4}?"
    r"(?:ask|approv|permi|say|said|tell|told|request|instruct|consent|check\w* with|go-ahead"
    r"|confirmation|my ok|my review|I(?:'ve| have)? (?:review|confirm|ok))\w*.*"
)
_EXCEPT = re.compile(r"(?i)[,(]? ?\b(?:except(?: for)?|other than|apart from|besides|outside(?: of)?) (.*)")
_FILLER = re.compile(
    r"(?i),? \b(?:directly|manually|by hand|ever|again|(?:just )?yet|for now|right now|at all|here|please"
    r"|pls|either|yourself|automatically|any ?more|anywhere|in any way|on your own|under any circumstances"
    r"|(?:in|for) this (?:repo\w*|project|codebase|task|one|change)|from now on|going forward|etc\.?"
    r"|for any reason)(?!\w)"
)
_BRANCH = re.compile(
    r"(?i) (?:straight )?(?:to|on|into|onto) (?:the |origin[ /])?(\S+(?: or \S+)?)(?: branch(?:es)?)?$"
)
_COMMON_BRANCHES = ("main", "master", "develop", "dev", "trunk", "staging", "production", "release")


@lru_cache(maxsize=4096)
def bans_in(rule: str) -> tuple[Ban, ...]:
    """Return the bans that one statement makes."""
    return tuple(dict.fromkeys(_Reader(rule).bans()))


def without_code(rule: str) -> tuple[str, list[str]]:
    """Return a rule's plain words with a number for each piece of code, as in `0`, and those pieces."""
    pieces: list[str] = []

    def number(found: re.Match[str]) -> str:
        pieces.append((found[1] or found[2]).strip())
        return f"`{len(pieces) - 1}`"

    text = re.sub(r'`+([^`]+)`+|"([^"]+)"', number, " ".join(rule.split()))
    text = re.sub(r"\*\*(?!/)|(?<!\w)__|__(?!\w)", "", text)
    return text.replace("’", "'").replace("ou're not", "ou are not"), pieces


class _Reader:
    """Reads one statement: it finds each negation, and then the verbs and things of its clause."""

    def __init__(self, rule: str) -> None:
        self._text, self._code = without_code(rule)
        self._things = Things(self._code)
        self._directly = bool(re.search(r"(?i)\b(?:directly|instead)\b", self._text))
        for pattern, plain in _REWORDINGS:
            self._text = pattern.sub(plain, self._text)

    def bans(self) -> Iterator[Ban]:
        for found in _FORBIDS.finditer(self._text):
            before, rest = self._text[: found.start()], self._text[found.end() :].strip()
            if _HEDGED.search(_ALWAYS_TRUE.sub("", before + found[0])):
                return
            if found["joined"] and _NO_COMMAND.search(before):
                continue
            rest = re.sub(r"^((?:[\w-]+ ){0,5}?[\w-]+): ", _without_colon, rest)
            rest = _EXAMPLES.sub(r"\1 or \2", rest)
            clause = _CLAUSE_END.split(rest, maxsplit=1)[0]
            if rest[len(clause) :].startswith(" (") and QUALIFIER.match(rest.partition(")")[2]):
                continue
            after = rest[len(clause) :]
            if _LIMITED.search(after):
                clause += " unless asked" if _UNLESS_ASKED.search(after) else " in some cases"
            yield from self._clause(clause.replace("(", ""), before, after)

    def _clause(self, clause: str, before: str, after: str) -> Iterator[Ban]:
        clause, unless_asked = _UNLESS_ASKED.subn("", clause)
        clause, *exception = _EXCEPT.split(_FILLER.sub("", _ALWAYS_TRUE.sub("", clause)), maxsplit=1)
        items = [item for item in re.split(r",? (?:or|and) |, ", "".join(exception).strip(" ,")) if item]
        excepted = [self._things.path(item) for item in items if item.lower() != "nothing else"]
        if not all(excepted):
            return
        clause, only_editing = re.subn(
            r"(?i) (?:to|for) (?:edit|modify|chang|writ)\w*(?: files| code)?$", "", clause
        )
        bans = self._series(clause.strip(" ,"), before)
        named = [*self._code, *(word.rstrip(".") for word in PATH.findall(after))]
        others = [piece for piece in named if all(piece not in (ban.target, ban.on) for ban in bans)]
        for ban in bans:
            # "Never use `git push -f`; use `git push`" does not allow all that begins with `git push`.
            narrower = [piece for piece in others if not ban.target.startswith(piece)]
            yield ban._replace(
                allowed=(*excepted, *narrower),
                unless_asked=bool(unless_asked),
                only_existing=bool(re.search(r"(?i)\bexisting\b|\bnew\b", f"{clause} {after}")),
                only_editing=bool(only_editing),
                only_directly=self._directly,
            )

    def _series(self, clause: str, before: str) -> list[Ban]:
        """Read "edit or delete A, B or C". A verb holds until the next one, and may share its object."""
        clause, branches = self._without_branches(clause)
        clause, _, place = clause.partition(" on ")
        if place and not (place := self._things.path(place)):
            return []
        bans: list[Ban] = []
        verbs: list[str] = []
        has_object = False
        parts = re.split(r"(,? (?:or|nor|and) |, |(?<=edit)/|(?<=commit)/)", clause)
        for joint, part in zip(["", *parts[1::2]], parts[::2], strict=True):
            verb, action = _VERB.match(part), self._things.action(part)
            is_series = " or " in clause or " nor " in clause or len(parts) > 3 or joint != ", "
            is_new_clause = (verb or action) and ("and" in joint or (joint == ", " and has_object))
            is_git = bool(bans) and bans[-1].target.startswith("git ") and part in GIT_COMMANDS
            if not (has_object or is_git) and ("and" in joint or (not action and " or " in clause)):
                bans = []  # "commit or share secrets" and "commit and push" ban no plain commit
            if not is_git and (is_new_clause or not (is_series or (not verb and self._things.kind(part)))):
                break
            if verb:
                verbs, part = [*([] if has_object else verbs), str(verb.lastgroup)], part[verb.end() :]
            has_object = bool(part) and not action
            if verb and len(parts) == 1 and re.fullmatch(r"(?i)|it|them|(?:these|this)(?: files?)?", part):
                part = self._subject(before) if not action else part
            read = action or [ban for one in verbs or [""] for ban in self._things.object_of(one, part)]
            read = [Ban("run", f"git {part}")] if is_git else read
            if not read and QUALIFIER.search(f" {part}") and joint != ", ":
                return []  # it may limit the whole series
            if not (read or verbs or bans) and joint != " or " and "," in clause and " or " not in clause:
                break
            bans += read
        bans = bans or self._things.tool(clause)
        if place:
            return [ban._replace(on=place) for ban in bans if ban.verb == "run"]
        return [ban._replace(branch=branch) for ban in bans for branch in branches]

    def _without_branches(self, clause: str) -> tuple[str, list[str]]:
        """Split "push to main or master" into "push" and the branches. With none, the list holds ""."""
        if re.search(r"(?i)commit|push", clause) and (found := _BRANCH.search(clause)):
            names, action = re.split(r" or |/", found[1].lower()), clause[: found.start()]
            if all(name in _COMMON_BRANCHES or re.fullmatch(r"`\d+`", name) for name in names):
                return action, [self._things.restored(name).removeprefix("origin/") for name in names]
            if names in (["remote"], ["origin"], ["github"]):
                return action, [""]
        return clause, [""]

    def _subject(self, before: str) -> str:
        """Return what "it" stands for in "`dist/` is generated; never edit it"."""
        found = re.match(r"\W*?([\w`./][^,;]*?)(?: (?:is|are|contains|holds|[-–—]) |: | ?$)", before)
        is_clear = before.count("`") <= 2 or "generated" in before
        return found[1] if found and is_clear else "?"


def _without_colon(found: re.Match[str]) -> str:
    """Read "modify these files: A" as "modify A"."""
    lead = re.sub(r"(?i)(?: any)?(?: of)? (?:these|the following|this)(?: \w+)?$", "", found[1])
    return f"{lead} " if _VERB.fullmatch(lead) else "" if lead.lower() == "do" else found[0]
