"""Sum up a replay of many runs: the rules that were broken, and what a memory model would cost."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import takewhile

from .._support.prices import price
from .._support.text import counted
from .._support.usage import Usage
from ..memory.actions import action_of
from ..memory.history import CUE, SHADOW, History
from ..memory.in_force import Mute, listed_key
from ..memory.schedule import Schedule
from ..memory.sorting import draft_of
from ..memory.state import Memory, Recalled
from ..models import prompt
from ..models.rules import Rules
from ..models.rules.listing import rules_in
from ..recordings import Recording
from ..runtime.messages import everything
from ..settings import Settings
from .console import excerpt

_PRICED = ("claude-sonnet-5-5", "claude-haiku-4-5")
_CHARACTERS_A_TOKEN, _OUTPUT_TOKENS_A_CALL = 4, 100
_NO_RULE = "A failure was repeated, or a record was contradicted."
_rules_in = lru_cache(maxsize=64)(rules_in)  # most runs of a project have the same instructions


@dataclass
class BrokenRule:
    words: str
    example: list[str]
    runs: Counter[str] = field(default_factory=Counter)  # how often in each


class ReplaySummary:
    def __init__(self, settings: Settings) -> None:
        self._schedule, self._is_free = settings.schedule, settings.model == Rules.name
        self.runs = self._steps = self._stops = self._other_reminders = self._hook_stops = 0
        self._broken: dict[str, BrokenRule] = {}
        self._watchers: dict[str, str] = {}  # of each rule in the instructions, by its key
        self._sources: Counter[str] = Counter()
        self._usage = Usage()

    def add(self, recording: Recording, history: History, source: str, mutes: Sequence[Mute]) -> None:
        """`source` says where the run's instructions came from, and is empty if it had none."""
        self.runs, self._steps = self.runs + 1, self._steps + len(history.run.steps)
        self._hook_stops += len(recording.hook_stops)
        self._sources[source] += 1
        files = [file.turn for file in next(reversed([*recording.instructions.values()]), ())]  # the last
        # The hooks never see a coding agent's own prompt, so a memory model would not be paid to read it.
        opening = (*files, *(turn for turn in history.run.opening if not files or turn.source != "system"))
        as_in_hooks = replace(history, run=replace(history.run, opening=opening))
        self._usage += estimated_usage(as_in_hooks, self._schedule) if self._is_free else history.usage
        rules = [rule for turn in opening if turn.source == "system" for rule in _rules_in(turn.text)]
        rules = [rule for rule in rules if not any(mute.covers(rule.key, rule.words) for mute in mutes)]
        self._watchers |= {rule.key: rule.watched_by for rule in rules}
        listed = {rule.key: rule.words for rule in rules}
        for review in history.reviews:
            if not (review.reminder and (review.sent_before or review.silence == SHADOW)):
                continue
            if not review.draft:
                self._other_reminders += 1
                continue
            self._stops += 1
            example = [f"{recording.name}, step {review.before_step}", excerpt(action_of(review.draft), 160)]
            example.append(excerpt(review.reminder.text, 600))
            known = listed | {key: rule.words for key, rule in self._broken.items() if key}
            cited = {listed_key(e, known): e.content for e in review.reminder.entries if e.binding}
            for key, words in (cited or {"": _NO_RULE}).items():
                rule = self._broken.setdefault(key, BrokenRule(known.get(key, words), example))
                rule.runs[history.run.id] += 1

    def lines(self) -> Iterator[str]:
        yield f"Summary of {counted(self.runs, 'run')} with {counted(self._steps, 'step')}"
        yield ""
        who = "With no memory model, memagent" if self._is_free else "memagent"
        yield f"{who} would have stopped {counted(self._stops, 'draft')}."
        for rule in sorted(self._broken.values(), key=lambda rule: -rule.runs.total()):
            often = f"{counted(rule.runs.total(), 'time')}, in {counted(len(rule.runs), 'run')}"
            yield from ("", f"  {often}: {excerpt(rule.words, 300)}")
            for label, text in zip(("example", "draft", "reminder"), rule.example, strict=True):
                yield f"    {label + ':':<9} {text}"
        yield ""
        if self._other_reminders:
            yield f"It would also have sent {counted(self._other_reminders, 'reminder')} without a stop."
        if self._hook_stops:
            yield f"The hooks stopped {counted(self._hook_stops, 'draft')} when these logs were written."
        for source, count in self._sources.most_common():
            if source:
                yield f"The instructions for {counted(count, 'run')} came from {source}."
            else:
                yield f"No instructions were found for {counted(count, 'run')}. Try `--system FILE`."
        if self._is_free and (unwatched := [*self._watchers.values()].count("model")):
            total = counted(len(self._watchers), "rule")
            yield f"Of their {total}, {unwatched:,} went unchecked. Checking those takes a memory model."
        yield from self._cost()

    def _cost(self) -> Iterator[str]:
        usage, calls = self._usage, counted(self._usage.calls, "call")
        if self._is_free:
            yield f"A memory model would have made about {calls}. At API prices, that costs about:"
            costs = {f"  {name}: ": estimated_cost(usage, "anthropic", name, "") for name in _PRICED}
        else:
            yield f"The memory model made {calls}."
            costs = {"They cost ": usage.cost}
        for start, cost in costs.items():
            if cost is not None:
                yield f"{start}{rounded_dollars(cost)} in all, or {rounded_dollars(cost / self.runs)} a run"


def rounded_dollars(cost: float) -> str:
    return f"${cost:,.{2 if cost >= 0.1 else 3}f}"


def estimated_cost(usage: Usage, provider: str, model: str, url: str) -> float | None:
    """Price an average call. Priced as one, all calls would reach the dearer rate for very long prompts."""
    calls = max(usage.calls, 1)
    tokens = usage.fresh_tokens, usage.written_tokens, usage.cached_tokens, usage.output_tokens
    fresh, written, cached, output = (count // calls for count in tokens)
    cost = price(Usage(1, fresh, written, cached, output), provider, model, url)
    return cost and cost * calls


def estimated_usage(history: History, schedule: Schedule) -> Usage:
    """Build the prompt that a memory model would have read at each review of `rules`, and add them up.

    The blocks with which a prompt's predecessor began too count as read from a cache.
    """
    run, usage = history.run, Usage()
    memory, before = Memory(run, schedule), list[str]()
    for review in (review for review in history.reviews if review.model != CUE):
        if review.cause == "start" and schedule.background and not schedule.waits_at_start:
            continue  # code recalls what the scope knows, with no memory call
        steps = min(review.before_step - 1, len(run.steps))
        is_held = review.cause in ("draft", "cue") and steps < len(run.steps)
        draft, snapshot = draft_of(run.steps[steps].reply) if is_held else None, memory.snapshot(steps)
        question = memory.question(snapshot, Recalled(), everything, draft)
        memory.read, memory.window = snapshot.last, question.window
        asked = prompt.build(question)
        blocks = [json.dumps(asked.tools), asked.system, *asked.blocks, asked.ask]
        shared = takewhile(lambda pair: pair[0] == pair[1], zip(blocks, before, strict=False))
        cached = sum(len(block) for block, _ in shared) // _CHARACTERS_A_TOKEN
        fresh, before = sum(map(len, blocks)) // _CHARACTERS_A_TOKEN - cached, blocks
        usage += Usage(1, fresh, fresh, cached, _OUTPUT_TOKENS_A_CALL)
    return usage
