"""Priced input on the paper's five runs, against the prompts that the paper's own memory agent was sent."""

import json
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from memagent import recordings
from memagent._support.text import digest, error_lines, squeeze
from memagent.memory.actions import attempts_in, calls_of
from memagent.memory.agent import Question
from memagent.memory.evidence import full_text
from memagent.memory.history import CUE, History
from memagent.memory.tools import ToolCall
from memagent.replay import replay
from memagent.settings import Settings
from memagent.sidecar import Sidecar
from memagent.wire.shapes import Json

from .figures import Figure, recorded_runs
from .scripted import Scripted

READ, WRITE = 0.1, 1.25
LOOK_BACK, LEAST_CACHED = 20, 4 * 1024  # blocks; characters


class Cache:
    """Anthropic's rules, in characters: only marked prefixes are written, and a hit must be near a mark."""

    def __init__(self) -> None:
        self.priced = 0.0
        self.seen: dict[str, None] = {}
        self._held: set[str] = set()

    def charge(self, body: Json) -> None:
        blocks = [{"text": json.dumps(body["tools"])}, *body["system"], *body["messages"][0]["content"]]
        prefixes, ends = [""], [0]
        for block in blocks:
            prefixes.append(digest(prefixes[-1], block["text"]))
            ends.append(ends[-1] + len(block["text"]))
            self.seen[block["text"]] = None
        marks = [
            n for n, block in enumerate(blocks, 1) if "cache_control" in block and ends[n] >= LEAST_CACHED
        ]
        near = (n for mark in marks for n in range(max(mark - LOOK_BACK + 1, 0), mark + 1))
        read = max((ends[n] for n in near if prefixes[n] in self._held), default=0)
        cached = max((ends[mark] for mark in marks), default=0)
        self.priced += READ * read + WRITE * (cached - read) + ends[-1] - cached
        self._held.update(prefixes[mark] for mark in marks)


def measure() -> Iterator[Figure]:
    folder = recorded_runs()
    decisions = {path: json.loads(path.read_text()) for path in sorted(folder.glob("paper/*.decisions.json"))}
    rows = [row for rows in decisions.values() for row in rows]
    # Only the first of a review's two prompts was recorded. The second shows the same window and bank.
    paper = 2 * sum(row["phase1_prompt_chars"] for row in rows)
    for preset, target in (("standard", 1 / 5), ("lean", 1 / 10)):
        total: Counter[str] = Counter()
        for path, recorded in decisions.items():
            cache = Cache()  # a cold one for each run
            model = Scripted(partial(_as_recorded, recorded), cache.charge)
            sidecar = Sidecar.of(Settings.load(model=model, preset=preset, store=":memory:"), live=False)
            (recording,) = recordings.read(Path(str(path).replace(".decisions", "")))
            total.update(_tally(replay(sidecar, recording), cache))
        note = (
            f"{total['calls']} memory calls, {total['held']} extra agent calls; reached the memory agent: "
            f"{total['user seen']} of {total['user']} user turns, "
            f"{total['error seen']} of {total['error']} error lines"
        )
        yield Figure(
            f"priced input, {preset}", total["priced"] / 1e6, paper / 1e6, "M chars", target, note=note
        )
    yield from _cues(folder)


def _as_recorded(recorded: list[Json], question: Question) -> list[ToolCall]:
    """Save what the paper's memory agent saved after each unread step, for a bank as large as theirs."""
    calls = _cue_each_failure(question)
    for row in (row for row in recorded if row["after_agent_step"] in question.unread):
        quote = question.evidence.run.turns(row["after_agent_step"])[-1].text.strip()[-80:]
        for done in row["operations"]:
            content = (done.get("content") or "")[:1000]
            if done["action"].startswith("save"):
                calls.append(
                    ToolCall("memory_save_knowledge", {"key": done["id"], "content": content, "quote": quote})
                )
            elif "status" in done["action"]:
                calls.append(ToolCall("memory_update_status", {"content": content}))
            else:
                calls.append(ToolCall("memory_delete", {"key": done.get("id") or "none"}))
    return calls


def _cue_each_failure(question: Question) -> list[ToolCall]:
    """The cue is the first two words of the failed step's last call."""
    calls = []
    for number in filter(None, question.unread):
        step = question.evidence.run.steps[number - 1]
        for attempt in (attempt for attempt in attempts_in(step, number) if attempt.error and attempt.calls):
            cue = " ".join(calls_of(step.reply)[-1].arguments.split()[:2])[:200]
            arguments = {"key": digest(cue)[:8], "content": attempt.error, "quote": attempt.error, "cue": cue}
            calls.append(ToolCall("memory_save_procedural", arguments | {"outcome": "failed"}))
    return calls


def _tally(history: History, cache: Cache) -> dict[str, float]:
    run, seen = history.run, squeeze("".join(cache.seen))
    turns = [
        turn for number in range(len(run.steps)) for turn in run.turns(number)
    ]  # no call follows the last step
    users = [turn.text for turn in turns if turn.source == "user"]
    errors = [line for turn in turns if turn.source in ("tool", "unknown") for line in error_lines(turn.text)]
    return {
        "priced": cache.priced + asked_again(history),
        "calls": history.usage.calls,
        "held": history.usage.extra_agent_calls,
        "user": len(users),
        "user seen": sum(squeeze(text) in seen for text in users),
        "error": len(errors),
        "error seen": sum(squeeze(line) in seen for line in errors),
    }


def asked_again(history: History) -> float:
    """Asking again sends what the agent has just sent, so that is read from its cache, and the reminder."""
    sizes = [sum(len(full_text(t)) for t in history.run.turns(n)) for n in range(len(history.run.steps) + 1)]
    return sum(READ * sum(sizes[: r.before_step]) + len(r.note) for r in history.reviews if r.stopped)


def _cues(folder: Path) -> Iterator[Figure]:
    files = [folder / item["file"] for item in json.loads((folder / "MANIFEST.json").read_text())]
    runs = [recording for file in files for recording in recordings.read(file)]
    for what, script in (
        ("repeats only, under `rules`", None),
        ("with a scripted cue on every failure", _cue_each_failure),
    ):
        model = Scripted(script, id) if script else "rules"
        sidecar = Sidecar.of(Settings.load(model=model, preset="lean", store=":memory:"), live=False)
        fired = sum(review.model == CUE for run in runs for review in replay(sidecar, run).reviews)
        steps = sum(len(run.steps) for run in runs)
        yield Figure(
            f"cues fired, {what}", fired, steps, "steps", None, note=f"all {len(runs)} recorded runs"
        )
