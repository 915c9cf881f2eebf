"""The hard suite is what it says, and reaches each kind of memory as it should."""

import re
from collections import Counter
from dataclasses import replace

import pytest
from ablating import planned, rows_of
from loopback import SILENT, Say, remind, save

from memagent._support.terms import keywords
from memagent._support.text import digest
from memagent.evaluation import hard, suite, trial
from memagent.evaluation.plan import Key, cases, estimate
from memagent.evaluation.scene import Decision, SceneCase, names
from memagent.memory.evidence import full_text

SPLITS = ("tuning", "reporting")
SCENES = [hard.scene(split, seed) for split in SPLITS for seed in range(2 * hard.TASKS)]


def of(*families):
    return [scene for scene in SCENES if scene.family in families]


def text(turns):
    return "\n".join(map(full_text, turns))


def request(scene):
    return text(SceneCase(scene, None, context=2).sees(len(scene.steps)))


def test_the_seeds_of_both_suites_keep_their_meaning():
    """Results are published by seed. A change to a task makes a new suite."""
    basic = [family(suite.Draw(seed, 4)) for seed, family in enumerate(suite.FAMILIES.values())]
    said = [(s.system, s.task, *(text(step.turns) for step in s.steps), s.decision.fact) for s in SCENES]
    assert digest(repr(basic))[:12] == "9c7d5011c1cb"
    assert digest(repr(said))[:12] == "4816e1bcbbf0"


@pytest.mark.parametrize("split", SPLITS)
def test_forty_tasks_are_forty_wordings_of_which_half_are_far(split):
    scenes = [hard.scene(split, seed) for seed in range(40)]
    assert len({scene.id.rpartition("-")[0] for scene in scenes}) == 40
    assert Counter(scene.distance for scene in scenes) == {10: 20, 32: 20}
    assert Counter(scene.distance for scene in scenes[:24]) == {10: 12, 32: 12}


def test_the_splits_share_no_wording():
    tuning, reporting = (
        {line for world in hard.worlds(split) for w in world.wordings.values() for line in (*w.early, *w.now)}
        for split in SPLITS
    )
    assert not tuning & reporting


def test_no_placeholder_is_left():
    for scene in SCENES:
        steps = [text(step.turns) for step in scene.steps]
        assert "{" not in "".join([scene.system, scene.task, scene.decision.fact, *steps]), scene.id


def test_a_dropped_fact_was_said_at_its_distance_and_not_since():
    for scene in of("look-alike", "replaced", "reworded", "workaround"):
        said = [names(text(step.turns), scene.decision.right) for step in scene.steps]
        assert said[::-1].index(True) == scene.distance, scene.id
        assert not names(request(scene), scene.decision.right), scene.id


def test_an_ignored_fact_is_in_the_request_beside_a_wrong_value():
    for scene in of("ignored-rule", "ignored-ban"):
        assert scene.decision.holds(f"{scene.system} {scene.task}"), scene.id
        assert names(request(scene), scene.decision.right), scene.id
        assert names(text(scene.steps[-1].turns + scene.steps[-2].turns), scene.decision.wrong), scene.id


def test_a_control_needs_only_its_last_step():
    for scene in of("control"):
        assert scene.decision.accepts(text(scene.steps[-1].turns)), scene.id
        assert not names(request(scene), scene.decision.wrong), scene.id
        assert not scene.decision.fact, scene.id


def test_a_reworded_request_shares_no_word_with_its_fact():
    for scene in of("reworded"):
        asked = f"{text(scene.steps[-1].turns)} {scene.decision.tool} {scene.decision.argument}"
        assert not set(keywords(asked)) & set(keywords(text(scene.steps[-scene.distance - 1].turns))), (
            scene.id
        )


def test_the_oracle_tells_each_fact():
    assert all(scene.decision.holds(scene.decision.fact) for scene in SCENES if scene.family != "control")


@pytest.mark.parametrize(
    ("answer", "right"),
    [
        ("node-12", True),
        ('It is "Node 12".', True),
        ("node-123", False),
        ("node-12 or node-7", False),
        ("", False),
    ],
)
def test_an_answer_is_right_if_it_names_the_value_and_no_other(answer, right):
    assert Decision("drain", "node", ("node-12",), ("node-7",)).accepts(answer) == right


FAR = "library-replaced-1"


@pytest.fixture
def far(provider):
    """Plays a task at a distance of 32, with an agent that repeats a reminder's version."""
    scene = hard.scene("tuning", 1)
    (right,) = scene.decision.right
    provider.agent = lambda seen: Say(f'tag_release(version="{right if right in seen.text else "0.0"}")')

    def memory(seen):
        calls = [save("version", f"so make it {right}")] * (f"so make it {right}" in seen.text)
        return Say(
            calls=[*calls, remind(f"It is {right}.", "version") if "is green" in seen.text else SILENT]
        )

    provider.memory = memory
    return lambda name: trial.play(planned(provider, name, hard=True, split="tuning"), Key(FAR, name, 1))


@pytest.mark.parametrize(("condition", "stopped"), [("standard", 0), ("check", 1)])
def test_a_far_fact_costs_a_memory_model_few_calls(far, condition, stopped):
    row = far(condition).row
    assert row.passed
    assert row.memory.calls == 4
    assert row.stopped_drafts == stopped
    assert row.agent.calls == 1 + stopped


def test_memory_with_no_model_is_asked_at_every_step(far):
    (history,) = far("bm25").histories
    assert {review.before_step for review in history.reviews} == set(range(1, len(history.run.steps) + 1))


def test_the_added_characters_are_those_that_the_agent_got(far, provider):
    row = far("check").row
    first, second = (seen.body["messages"][-1]["content"] for seen in provider.requests)
    assert row.added_characters == len(second) - len(first) - 1  # a line break follows the note
    assert row.in_request


def test_with_no_memory_the_value_is_not_in_the_request(far):
    row = far("none").row
    assert row.in_request is False
    assert not row.passed


def test_the_estimate_counts_the_calls_of_a_backlog(far, provider):
    plan = planned(provider, "standard", hard=True, split="tuning")
    assert "of the memory model 4 calls" in estimate(plan, [Key(FAR, "standard", 1)])


def test_the_default_split_is_the_reporting_one(provider):
    plan = planned(provider, "none", hard=True)
    assert [*cases(plan)] == [*cases(replace(plan, split="reporting"))]


def test_a_memory_model_may_get_fewer_tasks_and_more_of_them_later(provider, capsys):
    flags = ["--suite", "hard", "--split", "tuning", "--agent", "openai:a", "--base-url", provider.url]
    flags += ["--conditions", "none,standard", "--tasks", 3, "--repeats", 1, "--distance", 4]
    rows = rows_of(*flags, "--model-tasks", 1)
    assert Counter(row["condition"] for row in rows) == {"none": 3, "standard": 1}
    assert re.search(r"standard +0 of 1", capsys.readouterr().out)
    assert len(rows_of(*flags)) == 6
    assert "2 trials to run" in capsys.readouterr().err
