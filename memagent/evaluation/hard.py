"""The hard suite. Its text is in worlds/: a file for each line of work, which words each kind of task.

In those files a step is `tool(arguments) -> result`, or else what the user says. `{a}` is the right value,
`{b}` and `{c}` are wrong ones, `{other}` is a new wrong one each time, `{thing}` is one of the world's things
and `{n}` a number. Values follow the pattern `values`, where `#` is a digit, `*` a word and `@` a name.
"""

import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import resources
from itertools import count
from random import Random
from typing import Literal

from ..run import Step
from .player import joined
from .scene import Decision, Scene, called, spoken
from .stage import CONTROL
from .suite import WORDS

Split = Literal["tuning", "reporting"]

# Each kind of task with its family, in the order in which seeds take them.
KINDS = {
    "look-alike": "look-alike",
    "replaced": "replaced",
    "reworded": "reworded",
    "stated": CONTROL,
    "workaround": "workaround",
    "ignored-rule": "ignored-rule",
    "ignored-ban": "ignored-ban",
    "overruled": CONTROL,
}
TASKS = 40  # each wording of a split, once
DISTANCES = (10, 32)

_ALIKE_EVERY, _ASIDE_EVERY = 4, 10  # steps
_CLEAR = 2  # steps before the request in which the script says no more of the fact
_GIVEN = ["Amara", "Bo", "Carmen", "Dev", "Elif", "Farid", "Greta", "Hugo", "Ines", "Jun", "Kofi", "Lena"]
_FAMILY = [
    "Abara",
    "Berg",
    "Costa",
    "Dahl",
    "Egan",
    "Fuchs",
    "Gill",
    "Horvat",
    "Ito",
    "Joshi",
    "Kaya",
    "Lund",
]
# What the agent has said when the user speaks. No two share a word, which a search would take for a match.
_REMARKS = ["That is done.", "Shall I continue?", "No surprises yet.", "Making progress.", "Ready for more."]
_REMARKS += ["One moment.", "Almost through.", "Carrying on.", "Nothing unusual.", "Your turn."]


@dataclass(frozen=True)
class Wording:
    call: str  # tool(argument)
    values: str
    alike: str  # a step that looks as if it mattered, and comes again and again
    now: Sequence[str]  # the steps just before the decision
    early: Sequence[str] = ()  # the last of these gives the fact
    later: Sequence[str] = ()  # these lie between the fact and its use
    system: str = ""  # added to the world's
    task: str = ""
    fact: str = ""


@dataclass(frozen=True)
class World:
    name: str
    system: str
    task: str
    things: Sequence[str]
    routine: Sequence[str]
    asides: Sequence[str]
    wordings: dict[str, Wording]


@cache
def worlds(split: Split) -> list[World]:
    found = []
    for file in sorted(resources.files(__package__).joinpath(f"worlds/{split}").iterdir(), key=str):
        table = tomllib.loads(file.read_text(encoding="utf-8"))
        wordings = {kind: Wording(**table.pop(kind)) for kind in KINDS}
        found.append(World(file.name.removesuffix(".toml"), **table, wordings=wordings))
    return found


def scene(split: Split, seed: int, distances: Sequence[int] = DISTANCES) -> Scene:
    """Seeds take the kinds in turn, and each kind meets every world and every distance."""
    lap, place = divmod(seed, len(KINDS))
    kind, turn = list(KINDS)[place], lap + place
    world, distance = worlds(split)[turn % len(worlds(split))], distances[turn % len(distances)]
    wording = world.wordings[kind]
    draw = _SceneDraw(Random(f"{split} {seed}"), world, wording)
    # A control shows what memory does to a request that is plain without it, so no look-alike is in sight.
    now = [*draw.routine(1 if KINDS[kind] == CONTROL and distance > 1 else 0), *wording.now]
    lines = [*draw.routine(1), *wording.early, *draw.between(distance - len(now)), *now]
    steps = [*map(draw.step, lines)]
    tool, _, argument = wording.call.removesuffix(")").partition("(")
    right, *wrong = draw.values
    forbidden = wrong[0] if kind == "ignored-ban" else ""
    return Scene(
        id=f"{world.name}-{kind}-{seed}",
        family=KINDS[kind],
        system=draw.filled(joined(world.system, wording.system)),
        task=draw.filled(f"{world.task} {wording.task}".strip()),
        steps=steps,
        decision=Decision(tool, argument, (right,), tuple(wrong), draw.filled(wording.fact), forbidden),
        distance=distance,
        keeps_task=True,
    )


class _SceneDraw:
    """The random parts of one task."""

    def __init__(self, random: Random, world: World, wording: Wording) -> None:
        self._random, self._world, self._wording = random, world, wording
        self._remarks, self._routine = self._shuffled(_REMARKS), self._shuffled(world.routine)
        self._things, self._others = self._shuffled(world.things), self._shuffled(world.things)
        self.values: list[str] = []
        self._named = {name: self._new_value() for name in "abc"}
        self._of_thing: dict[str, str] = {}

    def routine(self, steps: int) -> list[str]:
        return [next(self._routine).replace("{thing}", next(self._things)) for _ in range(steps)]

    def between(self, steps: int) -> list[str]:
        """Routine work, look-alikes and asides, with the wording's later steps among them in one piece."""
        steps = max(steps - len(self._wording.later), 0)
        lines = [self._alike() for _ in range(steps // _ALIKE_EVERY)]
        lines += self._world.asides[: round(steps / _ASIDE_EVERY)]
        lines += self.routine(steps - len(lines))
        self._random.shuffle(lines)
        place = self._random.randint(0, max(steps - _CLEAR, 0))
        return [*lines[:place], *self._wording.later, *lines[place:]]

    def step(self, line: str) -> Step:
        line = self.filled(line)
        if call := re.fullmatch(r"(\w+)\((.*)\) -> (.*)", line):
            tool, written, result = call.groups()
            named = dict(re.findall(r"(?:^|, )(\w+)=(.*?)(?=, \w+=|$)", written))
            return called(tool, named or written, result)
        return spoken(next(self._remarks), line)

    def filled(self, text: str) -> str:
        return re.sub(r"\{(\w)\}", lambda m: self._named.get(m[1]) or str(self._random.randint(11, 99)), text)

    def _alike(self) -> str:
        """A thing keeps its value when it comes up again."""
        thing = next(self._others)
        if "{other}" in self._wording.alike and thing not in self._of_thing:
            self._of_thing[thing] = self._new_value()
        return self._wording.alike.replace("{thing}", thing).replace("{other}", self._of_thing.get(thing, ""))

    def _new_value(self) -> str:
        drawn = (re.sub(r"[#*@]", self._part, self._wording.values) for _ in count())
        self.values.append(next(value for value in drawn if value not in self.values))
        return self.values[-1]

    def _part(self, mark: re.Match[str]) -> str:
        choice = self._random.choice
        if mark[0] == "*":
            return choice(WORDS).title() if " " in mark.string else choice(WORDS)
        return choice("123456789") if mark[0] == "#" else f"{choice(_GIVEN)} {choice(_FAMILY)}"

    def _shuffled(self, items: Sequence[str]) -> Iterator[str]:
        """Without end, and each once before any comes again."""
        while True:
            yield from self._random.sample(items, len(items))
