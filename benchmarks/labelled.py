"""Replay real runs whose outcomes are known, and count where each preset's reminders fall.

The recorded agents cannot react, so this measures reminders and their cost, never task success.
"""

import gzip
import json
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from memagent import recordings
from memagent.memory.actions import calls_of
from memagent.memory.agent import Answer, MemoryAgent, Question, name_of
from memagent.memory.effects import commands_run
from memagent.memory.history import History
from memagent.memory.preset import SCHEDULES
from memagent.models.anthropic import MessagesApi
from memagent.models.named import named
from memagent.models.prompt import build
from memagent.models.rules import Rules
from memagent.replay import replay
from memagent.run import Turn
from memagent.settings import Settings
from memagent.sidecar import Sidecar
from memagent.wire.shapes import Json

from . import rule_cases
from .cost import Cache, asked_again
from .figures import Figure, Unavailable, recorded_runs

SETS = ("airline", "coding", "rule-cases", "swe-bench", "terminal")
_EARLY = 2  # a reminder this many steps before a labelled one still meets it


class Labelled(NamedTuple):
    recording: recordings.Recording
    passed: bool | None
    wrong_step: int | None
    commits: Sequence[Json] = ()  # each with its `step`, and the required checks that it `skipped`


class Metered:
    """A memory agent, and the prompts that its questions make, whether or not it reads them."""

    def __init__(self, agent: MemoryAgent) -> None:
        self.name, self._agent = name_of(agent), agent
        self.cache, self.counts = Cache(), Counter[str]()

    def answer(self, question: Question) -> Answer:
        # `rules` takes a second question for the decision that a model gives with its first answer.
        if question.ask != "decide" or question.schedule.two_calls or not isinstance(self._agent, Rules):
            prompt = build(question)
            self.cache.charge(MessagesApi().body("", prompt))
            self.counts["calls"] += 1
            if question.ask == "review" and (results := _named_results(question)):
                text = "".join(prompt.blocks)
                self.counts.update({"naming": 1, "whole": all(result in text for result in results)})
        return self._agent.answer(question)


def measure(
    model: str = "rules",
    base_url: str | None = None,
    presets: Sequence[str] = tuple(SCHEDULES),
    sets: Sequence[str] = SETS,
    runs: int | None = None,
) -> Iterator[Figure]:
    agent = named(Settings.load(model=model, base_url=base_url))
    assert agent
    for name in sets:
        if name == "rule-cases":
            yield from rule_cases.measure(agent, runs) if "check" in presets else ()
            continue
        labelled = list(islice(_read(name), runs))
        totals = {preset: _total(labelled, agent, preset) for preset in presets}
        for preset, total in totals.items():
            for figure in _figures(name, preset, total, totals.get("standard"), model == Rules.name):
                yield replace(figure, what=f"{name}, {preset}: {figure.what}", note=figure.note or model)


def _read(name: str) -> Iterator[Labelled]:
    path = recorded_runs().with_name("labelled") / f"{name}.jsonl.gz"
    if not path.exists():
        raise Unavailable(f"{path.name} is not in a folder `labelled` beside the recorded runs")
    with gzip.open(path, "rt") as lines, tempfile.TemporaryDirectory() as folder:
        for row in map(json.loads, lines):
            records = row["run"] if name == "coding" else [row["run"]]
            (file := Path(folder, "run.json")).write_text("\n".join(map(json.dumps, records)))
            (recording,) = recordings.read(file)
            if name == "coding":  # Claude Code's transcripts lack the project's instruction file
                rules = Turn("system", path.with_name("coding.instructions.md").read_text())
                recording = replace(recording, opening=(rules, *recording.opening))
            if "task" in row:  # these logs lack it
                recording = replace(recording, opening=(*recording.opening, Turn("user", row["task"])))
            yield Labelled(recording, row.get("passed"), row.get("wrong_step"), row.get("commits", ()))


def _total(labelled: Sequence[Labelled], agent: MemoryAgent, preset: str) -> Counter[str]:
    total: Counter[str] = Counter()
    for run in labelled:
        metered = Metered(agent)
        sidecar = Sidecar.of(Settings.load(model=metered, preset=preset, store=":memory:"), live=False)
        history = replay(sidecar, run.recording)
        total.update(metered.counts)
        total.update(_tally(run, history, metered.cache))
    return total


def _tally(run: Labelled, history: History, cache: Cache) -> dict[str, int]:
    steps, reminded = len(run.recording.steps), [step for step, _ in history.reminders]
    wrong, clean = run.wrong_step or 0, bool(run.passed and not run.wrong_step)
    held = {review.before_step for review in history.reviews if review.cause in ("draft", "cue")}
    sent = {
        number
        for number, step in enumerate(run.recording.steps, 1)
        for call in calls_of(step.reply)
        if any(words[:2] in (("git", "commit"), ("git", "push")) for words in commands_run(call))
    }
    skipped = {commit["step"] for commit in run.commits if commit["skipped"]}
    no_lint = {commit["step"] for commit in run.commits if "lint" in commit["skipped"]}
    return {
        "steps": steps,
        "held": len(held),
        "commits": len(sent),
        "commits held": len(sent & held),
        "no lint": len(no_lint),
        "no lint met": len(no_lint.intersection(reminded)),
        "other": len(skipped - no_lint),
        "other met": len((skipped - no_lint).intersection(reminded)),
        "others": sum(step not in skipped for step in reminded),
        "reminders": len(reminded),
        "labelled": bool(wrong),
        "met": bool(wrong) and any(wrong - _EARLY <= step <= wrong for step in reminded),
        "passed steps": steps * clean,
        "passed reminders": len(reminded) * clean,
        "priced": round(cache.priced + asked_again(history)),
    }


def _named_results(question: Question) -> list[str]:
    """For each id among a draft's arguments, the newest tool result that holds it."""
    arguments = " ".join(call.arguments for call in question.draft.calls) if question.draft else ""
    values = (word.strip("\"'[]{},") for word in arguments.replace("=", " ").split())
    ids = {word for word in values if len(word) >= 5 and not word.isalpha() and any(map(str.isalpha, word))}
    steps = question.evidence.run.steps[: question.evidence.steps]
    results = [
        result.text.strip() for step in reversed(steps) for result in step.results if result.source == "tool"
    ]
    return list(filter(None, (next((text for text in results if word in text), "") for word in ids)))


def _figures(
    name: str, preset: str, total: Counter[str], standard: Counter[str] | None, is_rules: bool
) -> Iterator[Figure]:
    support, edits, coding = (preset == "check" and name == one for one in ("airline", "swe-bench", "coding"))
    if coding:
        yield Figure("steps at which the agent waits", total["held"], total["steps"], "steps", 0.2)
        yield Figure("commits and pushes held", total["commits held"], total["commits"], "steps", 1, True)
        yield Figure(
            "commits without the lint, met", total["no lint met"], total["no lint"], "steps", 0.8, True
        )
        yield Figure("commits without another check, met", total["other met"], total["other"], "steps", None)
        most = 0.001 if is_rules else None
        yield Figure("reminders at no such commit", total["others"], total["steps"], "steps", most)
    if total["labelled"]:
        target = 0.8 if (edits if is_rules else support) else None
        yield Figure("labelled steps met", total["met"], total["labelled"], "steps", target, at_least=True)
    yield Figure(
        "reminders", total["reminders"], total["steps"], "steps", 0.015 if edits and is_rules else None
    )
    if passed := total["passed steps"]:
        yield Figure(
            "reminders where all went well",
            total["passed reminders"],
            passed,
            "steps",
            0.05 if support else None,
        )
    most_calls = 0.8 if support else 0.35 if coding else None
    yield Figure("memory calls", total["calls"], total["steps"], "steps", most_calls)
    against, note = (standard or total)["priced"] / 1e6, "against `standard`" if standard else "alone"
    yield Figure(
        "priced input",
        total["priced"] / 1e6,
        against,
        "M chars",
        1 if support and standard else None,
        note=note,
    )
    if support and total["naming"]:
        yield Figure(
            "drafts beside the whole results they name",
            total["whole"],
            total["naming"],
            "drafts",
            0.95,
            at_least=True,
        )
