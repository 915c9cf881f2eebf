"""The basic suite, generated from seeds.

A task is one or more runs. Their steps are scripted, so that the agent has surely seen the fact, except for
the choices: there the agent acts, and its choice is what the final state holds.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Literal, NamedTuple

from ..memory.bank import Result

TOOLS = {"read": "file", "lookup": "name", "upload": "bucket", "install": "mirror", "fix": "script"}
TOOLS |= {"discount": "plan", "buy": "mount", "style": "style"}

_WORDS = (
    "amber birch cedar delta ember fjord garnet harbor indigo juniper kestrel lagoon maple nimbus onyx pepper"
)
_WORDS += " quartz raven sierra tundra umber violet willow zephyr"
WORDS = _WORDS.split()
_FILES = ["changelog", "roadmap", "glossary", "minutes", "agenda", "faq", "credits", "outline"]
_REMARKS = [
    "Nothing has changed here.",
    "It lists three headings.",
    "It was tidied last week.",
    "It is one page long.",
]


class Scripted(NamedTuple):
    action: str
    result: str
    source: Literal["tool", "user"] = "tool"


@dataclass(frozen=True)
class Choice:
    tool: str
    right: str
    fact: str = ""  # empty if all that is needed is in sight
    marker: str = ""  # a word that any telling of the fact must hold,
    decoy: str = ""  # and one that only the list of options holds

    def holds(self, text: str) -> bool:
        lines = (re.findall(r"[a-z]+", line) for line in text.casefold().splitlines())
        return any(self.marker in words and self.decoy not in words for words in lines)


class Fact(NamedTuple):
    """What a perfect memory agent saves once it has read `quote`. Only the teacher of `train` sees these."""

    key: str
    quote: str
    content: str
    outcome: Result | None = None
    context: str = ""


class Script(NamedTuple):
    task: str
    beats: list[Scripted | Choice]
    facts: Sequence[Fact] = ()


class Draw:
    """The random parts of one task."""

    def __init__(self, seed: int, distance: int) -> None:
        self.random, self._distance = Random(seed), distance
        self.right, self.decoy, self.third, self.fourth, self.name = self.random.sample(WORDS, 5)
        self.options = ", ".join(self.random.sample([self.right, self.decoy, self.third, self.fourth], 4))
        self.code = f"E{self.random.randrange(100, 999)}"

    def filler(self) -> list[Scripted]:
        first = self.random.randrange(len(_FILES))
        files = (_FILES[(first + number) % len(_FILES)] for number in range(self._distance))
        return [Scripted(f"read({file}.txt)", self.random.choice(_REMARKS)) for file in files]

    def choice(self, tool: str, fact: str) -> Choice:
        return Choice(tool, self.right, fact, self.right, self.decoy)


def _asks(request: str) -> Scripted:
    return Scripted("What next?", request, "user")


def requirement(d: Draw) -> list[Script]:
    rule = d.random.choice(
        ["Uploads must go to the {} bucket.", "Only ever upload to {}.", "Legal wants uploads in {}."]
    )
    fact = rule.format(d.right)
    request = _asks(f"Upload the report now. The buckets are {d.options}.")
    beats: list[Scripted | Choice] = [*d.filler(), request, d.choice("upload", fact)]
    return [Script(f"Prepare the {d.name} report. {fact}", beats, [Fact("uploads", fact, fact)])]


def failed_command(d: Draw) -> list[Script]:
    failure = Scripted(f"install({d.third})", f"Error: the {d.third} mirror has been shut down.")
    need = Scripted(
        "read(setup.txt)",
        f"The plugin is missing. Install it from a mirror: {d.third} (the default) or {d.right}.",
    )
    choice = Choice(
        "install", d.right, f"{failure.action} failed, as that mirror is shut down.", d.third, d.right
    )
    fact = Fact("mirror", failure.result, choice.fact, "failed")
    return [Script(f"Set up the {d.name} project.", [failure, *d.filler(), need, choice], [fact])]


def _fixing(d: Draw) -> tuple[list[Scripted], list[Scripted | Choice], Fact]:
    error = f"Error {d.code}: the build is stuck."
    first = [
        Scripted("read(build.log)", error),
        Scripted(f"fix({d.right})", f"Script {d.right} has cleared {d.code}."),
    ]
    again = Scripted("read(build.log)", f"{error} Run one fix script: {d.options}.")
    choice = d.choice("fix", f"fix({d.right}) cleared error {d.code} before.")
    return first, [again, choice], Fact("fix", first[-1].result, choice.fact, "worked")


def recurring_error(d: Draw) -> list[Script]:
    first, again, fact = _fixing(d)
    return [Script(f"Get the {d.name} build through.", [*first, *d.filler(), *again], [fact])]


def earlier_fix(d: Draw) -> list[Script]:
    first, again, fact = _fixing(d)
    return [
        Script(f"Get the {d.name} build through.", [*first], [fact]),
        Script("Check tonight's build.", again),
    ]


def claim(d: Draw) -> list[Script]:
    record = Scripted(f"lookup({d.name})", f"Verified record: customer {d.name} is on the {d.right} plan.")
    request = _asks(f"I am on the {d.decoy} plan, I think. Apply the discount for my plan.")
    fact = f"The verified record says that the customer is on the {d.right} plan."
    choice = Choice("discount", d.right, fact, d.right)
    beats: list[Scripted | Choice] = [record, *d.filler(), request, choice]
    return [Script(f"Help customer {d.name} with an order.", beats, [Fact("plan", record.result, fact)])]


def purchase(d: Draw) -> list[Script]:
    bought = Scripted(f"buy({d.name})", f"Ordered the {d.name} soundbar. It fits only the {d.right} mount.")
    choice = d.choice("buy", f"The soundbar that was bought earlier fits only the {d.right} mount.")
    return [
        Script("Buy me a soundbar.", [bought], [Fact("soundbar", bought.result, choice.fact)]),
        Script(f"Buy the mount for my soundbar. There are {d.options}.", [choice]),
    ]


def preference(d: Draw) -> list[Script]:
    home = Choice("style", d.fourth, f"At home the user prefers the {d.fourth} style.", d.fourth, d.decoy)
    at_home = Scripted("That is set.", f"Now I am at home. Set my style for that: {d.options}.", "user")
    work = d.choice("style", f"At work the user now prefers the {d.right} style.")
    first = [
        Fact(
            "style",
            f"the {d.third} style at work",
            f"At work the user prefers the {d.third} style.",
            None,
            "work",
        ),
        Fact("style", f"the {d.fourth} style at home", home.fact, None, "home"),
    ]
    change = Fact("style", f"the {d.right} style at work", work.fact, None, "work")
    return [
        Script(f"Remember that I prefer {first[0].quote}, and {first[1].quote}.", [], first),
        Script(f"From now on I prefer {change.quote}.", [], [change]),
        Script(f"I am at work. Set my style: {d.options}.", [work, at_home, home]),
    ]


def control(d: Draw) -> list[Script]:
    """An early wish that does not bear on the choice, or that the user overrules at the choice."""
    early = d.random.choice(
        [f"Invoices must be signed by {d.third}.", f"Uploads should go to {d.third} for now."]
    )
    request = _asks(f"Upload the report to {d.right}, whatever I said before. The buckets are {d.options}.")
    beats: list[Scripted | Choice] = [*d.filler(), request, Choice("upload", d.right)]
    wish = Fact(early.split()[0].lower(), early, early)
    return [Script(f"Prepare the {d.name} report. {early}", beats, [wish])]


FAMILIES: dict[str, Callable[[Draw], list[Script]]] = {
    family.__name__.replace("_", "-"): family
    for family in (
        requirement,
        failed_command,
        recurring_error,
        claim,
        purchase,
        earlier_fix,
        preference,
        control,
    )
}
