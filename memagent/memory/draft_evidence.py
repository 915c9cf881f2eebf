"""The evidence for a draft: the whole results that hold its ids, paths and numbers."""

import re
from collections.abc import Callable, Iterator

from .._support.tokens import count_tokens
from ..run import Call, Passage, Run, Turn
from .actions import calls_of, describe
from .cutting import cut

TOKENS = 8000
_MOST_NAMES, _MOST_PER_NAME = 60, 6
_MOST_SCANNED = 2_000_000  # characters, from the newest step back
_WORD = re.compile(r"[\w@][\w./@:+-]*")
_ID = re.compile(r"\d.*[^\W\d]|[^\W\d].*\d|\w[/@]\w|\w\.[A-Za-z]{1,5}$|^[A-Z]{5,}$")
_NUMBER = re.compile(r"\d[\d.:-]{2,}")


def names_in(text: str) -> list[str]:
    """Return the ids and paths in a text, and then its numbers and dates."""
    words = dict.fromkeys(word.rstrip(".:-/+") for word in _WORD.findall(text) if len(word) <= 200)
    ids = [word for word in words if len(word) > 2 and _ID.search(word)]
    return [*ids, *(word for word in words if _NUMBER.fullmatch(word))]


def results_for(draft: Turn, run: Run, steps: int, shown: Callable[[Passage], bool]) -> list[Passage]:
    """Return the results that bear on a draft and are not `shown` whole already, in the run's order.

    The budget goes to the newest result first, then to the newest for each name, and then to older ones.
    """
    said = "\n".join([*map(describe, calls_of(draft)), draft.text])
    names = names_in(said[:20_000])[:_MOST_NAMES]
    ranked: dict[Passage, tuple[int, int]] = {}
    holders = dict.fromkeys(names, 0)
    for result, asked in _newest_first(run, steps):
        held = [
            name
            for name in names
            if holders[name] < _MOST_PER_NAME and (name in result.text or name in asked)
        ]
        if result.step == steps or held:
            ranks = ((holders[name], names.index(name)) for name in held)
            ranked[result] = (-1, 0) if result.step == steps else min(ranks)
        holders |= {name: holders[name] + 1 for name in held}
    chosen, left = [], TOKENS
    for result in sorted((result for result in ranked if not shown(result)), key=ranked.__getitem__):
        size = count_tokens(result.text[: 8 * TOKENS])
        if size > left and ranked[result][0] <= 0 and left > TOKENS // 4:
            result, size = result._replace(text=cut(result.text, 2 * left, keep=names)), left // 2
        if size <= left:
            chosen.append(result)
            left -= size
    return sorted(chosen, key=lambda result: result.step)


def _newest_first(run: Run, steps: int) -> Iterator[tuple[Passage, str]]:
    """Each result, with the start of the call that asked for it: a file's content does not hold its path."""
    scanned = 0
    for step in range(steps, 0, -1):
        reply, results = run.steps[step - 1]
        calls = calls_of(reply)
        for result in reversed(results):
            call = next((c for c in calls if c.id == result.call_id), calls[0] if calls else Call.of("", ""))
            yield Passage(result.source, step, result.tool, text=result.text), call.arguments[:300]
            scanned += len(result.text) + 200
        if scanned > _MOST_SCANNED:
            return
