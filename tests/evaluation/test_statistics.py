import random

import pytest
from scipy import stats as scipy_stats

from memagent._support.usage import Usage
from memagent.evaluation import stats, verdict
from memagent.evaluation.figures import Results
from memagent.evaluation.trial import Row

T, F = True, False


def test_pass_rates_match_a_worked_example():
    outcomes = {"a": [T, T, T, T], "b": [T, T, T, F], "c": [T, F, F, F]}
    assert stats.pass_at_1(outcomes) == pytest.approx(8 / 12)
    assert stats.pass_hat_k(outcomes, 2) == pytest.approx((6 / 6 + 3 / 6 + 0) / 3)
    assert stats.pass_hat_k(outcomes, 4) == pytest.approx(1 / 3)


def test_the_interval_matches_a_worked_example():
    """Differences 1, 0.5, -0.5, 0, 0.5, twice: mean 0.3, standard error 0.17, and t(9) is 2.262."""
    ours = dict(enumerate([[T, T], [T, F], [T, F], [F, F], [T, T]] * 2))
    theirs = dict(enumerate([[F, F], [F, F], [T, T], [F, F], [T, F]] * 2))
    assert stats.paired(ours, theirs) == pytest.approx((0.3, -0.0845, 0.6845), abs=1e-4)


@pytest.mark.parametrize("tasks", [5, 8, 30])
def test_more_wins_never_weaken_the_interval(tasks):
    lost = {task: [F] for task in range(tasks)}
    lows = [stats.paired({task: [task < wins] for task in lost}, lost).low for wins in range(1, tasks + 1)]
    assert lows == sorted(lows)


def drawn(draws, chances, repeats):
    return {task: [draws.random() < chance for _ in range(repeats)] for task, chance in enumerate(chances)}


def test_the_interval_matches_scipy_and_counts_tasks_not_trials():
    draws = random.Random(0)
    ours, theirs = drawn(draws, [0.6] * 30, 3), drawn(draws, [0.4] * 30, 3)
    expected = scipy_stats.ttest_rel(
        *([sum(passed) / 3 for passed in side.values()] for side in (ours, theirs))
    )
    assert stats.paired(ours, theirs)[1:] == pytest.approx(tuple(expected.confidence_interval()))
    repeated = ({task: passed * 10 for task, passed in side.items()} for side in (ours, theirs))
    assert stats.paired(*repeated) == pytest.approx(stats.paired(ours, theirs))


@pytest.mark.parametrize(("tasks", "repeats"), [(1, 1), (2, 1), (3, 1), (8, 1), (30, 1), (30, 3)])
def test_two_equal_conditions_differ_no_more_often_than_the_interval_allows(tasks, repeats):
    draws, alarms, experiments = random.Random(tasks), 0, 2000
    for _ in range(experiments):
        chances = [draws.betavariate(2, 2) for _ in range(tasks)]
        _, low, high = stats.paired(drawn(draws, chances, repeats), drawn(draws, chances, repeats))
        alarms += low > 0 or high < 0
    assert scipy_stats.binomtest(alarms, experiments, 0.05, alternative="greater").pvalue > 0.01


def rows(condition, outcomes, repeats=1, **more):
    return [
        Row(
            task=f"t{n}",
            condition=condition,
            repeat=repeat,
            passed=passed,
            subtasks=[passed],
            scorer="code",
            distance=None,
            earlier_runs=False,
            **{"family": "a" if n else "b"} | more,
        )
        for repeat in range(1, repeats + 1)
        for n, passed in enumerate(outcomes)
    ]


def cells(results, title, condition):
    table = next(table for table in results.tables() if table.title.startswith(title))
    return dict(zip(table.header, next(row for row in table.rows if row[0] == condition), strict=True))


def test_macro_micro_benefit_and_tax_match_a_worked_example():
    results = Results([*rows("bm25", [F, F, T, F, T]), *rows("rules", [T, T, F, F, T])])
    assert [cells(results, "Success", "rules")[name] for name in ("macro", "micro")] == ["75.0%", "60.0%"]
    against = cells(results, "Against", "rules")
    assert [against["benefit"], against["tax"]] == ["40.0%", "20.0%"]
    assert against["against bm25"].startswith("+20.0 [")


GOOD = {"failure": "a", "cost_limit": 0.05, "canary": "healthy"}


@pytest.mark.parametrize(
    ("terms", "passed", "repeats", "missing"),
    [
        ({}, 10, 2, "promote"),
        ({"failure": None}, 10, 2, "--failure"),
        ({"failure": "b"}, 10, 2, "do not exercise"),
        ({}, 3, 2, "reaches zero"),
        ({}, 10, 1, "One repeat"),
        ({"cost_limit": 0.01}, 10, 2, "over the limit"),
        ({"canary": "uncertain"}, 10, 2, "uncertain"),
        ({"canary": None}, 10, 2, "--canary"),
    ],
)
def test_the_verdict_promotes_only_with_all_the_evidence(terms, passed, repeats, missing):
    ours = rows("lean", [n < passed for n in range(12)], repeats, memory=Usage(calls=1, cost=0.02))
    (found,) = verdict.verdicts(
        Results([*rows("none", [T] + [F] * 11, repeats), *ours]), verdict.Requirements(**GOOD | terms)
    )
    assert (missing in str(found), len(found.missing)) == (True, missing != "promote")
