"""Should this condition go into production, and what has the evaluation not asked?"""

from dataclasses import dataclass
from typing import NamedTuple

from . import stats
from .conditions import BASELINE, PLAIN_RETRIEVAL, PRODUCT
from .figures import Results, Table


@dataclass(frozen=True)
class Requirements:
    failure: str | None = None  # the family of tasks whose failure memory is meant to repair
    cost_limit: float | None = None  # US dollars of memory a trial
    canary: str | None = None  # the verdict on its receipt


class Verdict(NamedTuple):
    condition: str
    missing: list[str]

    def __str__(self) -> str:
        return f"{self.condition}: " + (f"not yet. {' '.join(self.missing)}" if self.missing else "promote.")


def verdicts(results: Results, terms: Requirements) -> list[Verdict]:
    return [
        Verdict(
            name,
            [
                *_failure(results, name, terms),
                *_quality(results, name),
                *_cost(results, name, terms),
                *_canary(terms),
            ],
        )
        for name in results.conditions
        if name in PRODUCT
    ]


def _failure(results: Results, name: str, terms: Requirements) -> list[str]:
    if not terms.failure:
        return ["Name the failure that memory should repair, with --failure."]
    without = results.of(BASELINE, terms.failure)
    if not any(row.status == "done" and not row.passed for row in without):
        return [f"No {terms.failure} task fails without memory, so the tasks do not exercise that failure."]
    if sum(row.passed for row in results.of(name, terms.failure)) <= sum(row.passed for row in without):
        return [f"It passes no more {terms.failure} trials than no memory does."]
    return []


def _quality(results: Results, name: str) -> list[str]:
    if results.baseline != BASELINE:
        return [f"Run the condition {BASELINE} beside it."]
    missing, difference = [], results.difference(name)
    if any(row.status == "crashed" for row in results.of(BASELINE)):
        missing.append("Trials without memory crashed, which flatters it; use --retry-crashed.")
    if not difference or difference.low <= 0:
        missing.append("The interval of its gain reaches zero or below.")
    ours, theirs = (stats.pass_hat_k(results.outcomes(c), results.repeats) or 0 for c in (name, BASELINE))
    if results.repeats < 2:
        missing.append("One repeat cannot show that it holds.")
    elif ours < theirs:
        missing.append(f"Its pass^{results.repeats} is below that of no memory.")
    return missing


def _cost(results: Results, name: str, terms: Requirements) -> list[str]:
    spent = results.memory(name)
    if not spent.calls:
        return []
    if terms.cost_limit is None:
        return ["Give a --cost-limit."]
    if spent.cost is None:
        free = terms.cost_limit == float("inf")
        return [] if free else ["Its model's price is unknown; if that model is free, pass --cost-limit inf."]
    each = spent.cost / len(results.of(name))
    return [f"It costs ${each:.4f} a trial, over the limit."] if each > terms.cost_limit else []


def _canary(terms: Requirements) -> list[str]:
    if terms.canary is None:
        return ["Give a receipt of `memagent canary --json`, with --canary."]
    return [] if terms.canary == "healthy" else [f"The canary's verdict is {terms.canary}."]


def coverage(results: Results, terms: Requirements) -> Table:
    """Each question has two kinds of evidence. Both cover it; one is partial."""
    done = [row for row in results.rows if row.status == "done"]
    families, ran = {row.family for row in done}, {row.condition for row in done}
    healthy = terms.canary == "healthy"
    usages = [usage for row in done for usage in (row.agent, row.memory) if usage.calls]
    facts = ("tasks that state their fact", any(row.right_reminders is not None for row in done))
    by_code = [row.scorer == "code" for row in done]
    questions = {
        "retrieval": (facts, ("plain retrieval as a condition", PLAIN_RETRIEVAL in ran)),
        "guiding a later action": (
            ("no memory as a condition", BASELINE in ran),
            ("oracle and placebo", {"oracle", "placebo"} <= ran),
        ),
        "deterministic outcome": (
            ("a task scored by code", any(by_code)),
            ("all scored by code", bool(done) and all(by_code)),
        ),
        "restart": (
            ("tasks with earlier runs", any(row.earlier_runs for row in done)),
            ("a healthy canary", healthy),
        ),
        "freshness and provenance": (
            ("claim and preference tasks", {"claim", "preference"} <= families),
            ("a healthy canary", healthy),
        ),
        "repeated runs": (("two repeats", results.repeats >= 2), ("three repeats", results.repeats >= 3)),
        "cost": (
            ("token counts", any(u.output_tokens for u in usages)),
            ("known prices", bool(usages) and all(u.cost is not None for u in usages)),
        ),
    }
    rows = []
    for question, evidence in questions.items():
        lacking = [what for what, there in evidence if not there]
        rows.append([question, ("covered", "partial", "not covered")[len(lacking)], "; ".join(lacking)])
    return Table("Seven questions", ["question", "", "lacks"], rows)
