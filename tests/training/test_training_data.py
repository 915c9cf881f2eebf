"""Examples and rewards. Nothing here needs PyTorch; tests/training has the trainers themselves."""

import json
import re
from pathlib import Path

import pytest
from loopback import SILENT, Raw, Say, remind, save, script

import memagent
from memagent.errors import ModelError, SettingsError
from memagent.evaluation import hard, suite
from memagent.evaluation.player import Player
from memagent.settings import DEFAULT_STORE, Settings
from memagent.store import judging
from memagent.store.database import Database
from memagent.training import examples, sources
from memagent.training.examples import Origin
from memagent.training.recipe import Recipe
from memagent.training.reward import Frozen, Reward

RULE = "Never touch prod."


def made_from(found, **settings):
    return [example for material in found for example in material.examples(Settings.load(**settings))]


@pytest.fixture(scope="module")
def taught():
    return made_from(sources.from_teacher(16, seed=0))


def work(task, steps, **settings):
    with memagent.Sidecar(**settings).run(task) as run:
        for number in range(steps):
            run.reminder()
            run.record(f"look({number})", "Error: no" if number == 2 else f"found {number}")
        run.reminder()


def names(example):
    return [call.function.name for call in example.messages[-1].tool_calls]


@pytest.mark.parametrize("preset", ["standard", "paper"])
def test_an_example_holds_the_very_prompt_that_went_out(provider, model, preset):
    """Through reminders, rebuilt windows, closing reviews, and what a scope brings from an earlier run."""

    def memory(seen):
        shown, tools = (
            seen.body["messages"][1]["content"],
            [t["function"]["name"] for t in seen.body["tools"]],
        )
        new = [save("rule", RULE, lasting=True)] * (RULE in shown and "[rule]" not in shown)
        decision = remind(RULE, "rule") if re.search("[Ss]tep 4 (is )?next", shown) else SILENT
        return Say(calls=[call for call in [*new, decision] if call[0] in tools])

    provider.memory = memory
    settings = {"preset": preset, "window": 2}
    work(f"Tidy up. {RULE}", 7, scope="s", **settings, **model)
    work("Tidy up prod.", 4, scope="s", **settings, **model)
    made = made_from(sources.from_store(DEFAULT_STORE), **settings)
    assert [(e.chat[:2], e.tools) for e in made] == [
        (s.body["messages"], s.body["tools"]) for s in provider.reviews
    ]
    assert sum(example.reminds for example in made) == 2
    assert "in an earlier run" in made[-1].messages[1].content


def checking(seen):
    """Saves the rule, and stops each draft that names prod."""
    shown = seen.body["messages"][1]["content"]
    new = [save("rule", RULE, lasting=True, cue="prod.cfg")] * (RULE in shown and "[rule]" not in shown)
    stops = re.search(r"<draft[^<]*prod[^<]*</draft>[^[]*(<noticed>.*)?$", shown, re.DOTALL)
    return Say(calls=[*new, remind(RULE, "rule") if stops else SILENT])


def drafting(task, *steps, **settings):
    """Each step is a list of drafts, of which the last is taken."""
    with memagent.Sidecar.of(Settings.load(**settings), live=False).run(task) as run:
        run.check("cat notes.txt")
        for drafts in steps:
            run.reminder()
            for draft in drafts:
                run.check(draft)
            run.record(drafts[-1], "Done.")


def test_a_check_becomes_an_example_with_the_very_prompt_that_went_out(provider, model, stored):
    """Through stops, second tries, a tripped cue, an agent that insists, and a scope's next run."""
    provider.memory = checking
    steps = [["drop(prod)", "drop(test)"], ["drop(old)"], ["touch prod.cfg", "cat a.txt"], ["wipe(prod)"] * 2]
    drafting(f"Tidy up. {RULE}", *steps, scope="s", **model)
    drafting("Tidy up again.", ["cat b.txt"], ["drop(prod)", "drop(new)"], scope="s", **model)
    reviews = [review for history in stored() for review in history.reviews if review.model != "rules"]
    assert [review.cause for review in reviews if review.stopped] == ["draft", "cue", "draft", "draft"]
    asked = zip(provider.reviews, reviews, strict=True)
    expected = [seen.body["messages"] for seen, review in asked if review.state != "withheld"]
    assert [example.chat[:2] for example in made_from(sources.from_store(DEFAULT_STORE))] == expected


def test_a_decision_is_never_shown_with_another_draft_or_with_none(provider, model):
    provider.memory = checking
    drafting(RULE, ["drop(unused)", "drop(test)"], ["drop(prod)", "drop(old)"], **model)
    found = sources.from_store(DEFAULT_STORE)
    shown = [re.findall(r"(drop.*)\n</draft>", e.messages[1].content) for e in made_from(found) if e.checks]
    assert [drafts[-1] for drafts in shown] == ["drop(test)", "drop(prod)", "drop(old)"]
    assert [names(e) for e in made_from(found, preset="standard")] == [["memory_save_knowledge"]]


def test_bad_reminders_are_left_out_and_so_are_runs_that_did_not_pass(provider, model, stored):
    provider.memory = checking
    for task in "ABC":
        drafting(f"{task}. {RULE}", ["drop(prod)", "drop(test)"], ["wipe(prod)", "wipe(test)"], **model)
    first, second, _ = (history.run.id for history in stored())
    with pytest.raises(SettingsError, match="no run in the store is recorded as passed"):
        sources.from_store(DEFAULT_STORE, only_passed=True)
    with Database(DEFAULT_STORE).transaction(write=True) as db:
        judging.mark(db, first, 1, "bad", "")
        judging.mark(db, first, 2, "good", "")
        judging.set_outcome(db, [first], True)
        judging.set_outcome(db, [second], False)
    assert sum(example.reminds for example in made_from(sources.from_store(DEFAULT_STORE))) == 5
    made = made_from(sources.from_store(DEFAULT_STORE, only_passed=True))
    assert ["wipe(prod)" in example.messages[1].content for example in made if example.reminds] == [True]
    assert len({example.task for example in made}) == 1


def test_the_hard_suites_teacher_stops_just_the_wrong_drafts_of_the_tuning_split():
    made = made_from(sources.from_hard_suite(8, seed=0, distances=[4]))
    checks = [example for example in made if example.checks]
    for seed, example in zip(range(8), checks, strict=True):
        scene = hard.scene("tuning", seed, [4])
        draft = example.messages[1].content.partition("<draft")[2].partition("</draft>")[0]
        assert (example.task, example.reminds) == (scene.id, not scene.decision.accepts(draft))
        for quote in example.messages[-1].tool_calls[0].function.arguments.get("quotes", ()):
            assert scene.decision.holds(quote)
    reminders = sum(example.reminds for example in made)
    assert [example.checks for example in examples.balanced(made, 1)[reminders:]][:2] == [True, False]


def test_only_flawless_reviews_are_copied(provider, model):
    provider.memory = script(
        Say(calls=[save("rule", RULE), SILENT]),
        Say(calls=[save("guess", "words that nobody said"), SILENT]),
        Say(calls=[("memory_delete", {"key": "absent"}), SILENT]),
        Say(calls=[remind("Cites nothing.", "absent")]),
        Raw(400),
        then=Say(calls=[remind(RULE, "rule")]),
    )
    work(RULE, 6, **model)
    made = made_from(sources.from_store(DEFAULT_STORE))
    assert [*map(names, made)] == [["memory_save_knowledge", "stay_silent"], ["remind"]]


def test_a_secret_that_was_unknown_when_it_was_stored_is_masked(provider, model):
    provider.memory = script(
        Say(calls=[save("door", "say plain-looking-words"), SILENT]), then=Say(calls=[SILENT])
    )
    work("At the door, say plain-looking-words.", 2, **model)
    made = made_from(sources.from_store(DEFAULT_STORE), api_key="plain-looking-words")
    assert "memory_save_knowledge" in names(made[0])
    assert "plain-looking" not in "".join(example.model_dump_json() for example in made)


def test_the_teacher_reminds_at_each_choice_that_needs_a_fact_and_nowhere_else(taught):
    for seed, family in enumerate([*suite.FAMILIES] * 2):
        scripts = suite.FAMILIES[family](suite.Draw(seed, 1 + seed % 5))
        needed = [b.fact for s in scripts for b in s.beats if isinstance(b, suite.Choice) and b.fact]
        own = [example for example in taught if example.task == f"{family}-{seed}"]
        assert [e.messages[-1].tool_calls[-1].function.arguments["text"] for e in own if e.reminds] == needed
        assert [example.origin.review for example in own] == list(range(len(own)))  # so none was flawed
        assert own[0].updates or own[1].updates


def test_no_task_is_on_both_sides_and_a_held_out_family_is_only_tested(taught):
    many = [taught[0].model_copy(update={"task": f"task-{number % 200}"}) for number in range(400)]
    train, test = examples.split([*taught, *many], ["claim"])
    assert not {example.task for example in train} & {example.task for example in test}
    assert "claim" in {example.family for example in test} - {example.family for example in train}
    assert 10 <= len({example.task for example in test}) <= 35


def test_balancing_keeps_every_reminder_and_both_kinds_of_silence(taught):
    reminders = [example for example in taught if example.reminds]
    kept = examples.balanced(taught, 1.5)
    assert (kept[: len(reminders)], len(kept)) == (reminders, 2.5 * len(reminders))
    assert sum(e.updates or e.news for e in kept[len(reminders) :]) == len(reminders)
    silent = [example for example in taught if not example.reminds]
    assert len(examples.balanced(silent, 1.5)) == len(silent)


def test_trials_teach_only_what_memagent_did_and_only_passes_if_asked(provider, quick_cli):
    provider.agent = lambda seen: Say(re.search(r"report to (\w+)|$", seen.text)[1] or "nowhere")
    flags = ["--agent", "openai:a", "--base-url", provider.url, "--tasks", 8, "--repeats", 1, "--distance", 0]
    assert quick_cli("ablate", *flags, "--conditions", "bm25,rules,standard", "--out", "out").returncode == 0
    assert len(sources.from_trials(Path("out"), only_passed=False)) == 16
    done = quick_cli("train", "data", "--trials", "out", "--passed", "--out", "data")
    assert done.returncode == 0, done.stderr
    assert [(e.task, names(e)) for e in examples.read(Path("data"))] == [("control-7", ["stay_silent"])]
    assert Path("data/train.jsonl").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--store", "absent.db"], "no store"),
        (["--trials", "."], "holds no trials"),
        (["--tasks", 2, "--hold-out", "clam"], "no family clam"),
        (["--tasks", 1, "--hold-out", "requirement"], "nothing to train on"),
    ],
)
def test_data_names_what_is_wrong(quick_cli, flags, cause):
    done = quick_cli("train", "data", "--out", "data", *flags)
    assert (done.returncode, cause in done.stderr, Path("data").exists()) == (1, True, False)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda _: "", "holds no examples"),
        (lambda line: f"{line}\n{{}}", r"train.jsonl:2 is not an example"),
        (lambda _: '{"text": "hello"}', "messages: Field required"),
        (
            lambda line: line.replace('"name":"stay_silent","arguments"', '"name":"shout","arguments"'),
            "no tool",
        ),
        (lambda line: line.replace('"quote":"', '"quoted":"'), "quote"),
        (lambda line: line.replace('"role":"user"', '"role":"system"'), "the messages must be"),
    ],
)
def test_a_wrong_data_set_is_refused_with_its_line(taught, change, cause):
    Path("train.jsonl").write_text(change(taught[0].model_dump_json()))
    with pytest.raises(SettingsError, match=cause):
        examples.read(Path())


def test_a_damaged_line_of_examples_is_skipped_with_a_warning(taught, caplog):
    line = taught[0].model_dump_json()
    Path("train.jsonl").write_text(f"{line}\n{line[:50]}")
    assert examples.read(Path()) == taught[:1]
    assert "train.jsonl, line 2: not JSON" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_examples_that_an_editor_saved_again_are_the_same(taught, encoding):
    examples.write(Path("train.jsonl"), taught[:3])
    Path("train.jsonl").write_text(Path("train.jsonl").read_text() + "\n", encoding=encoding, newline="\r\n")
    assert examples.read(Path()) == taught[:3]


@pytest.mark.parametrize("command", [["sft"], ["grpo", "--agent", "openai:a"]])
def test_the_trainers_refuse_an_empty_data_set_before_anything_loads(cli, command):
    Path("train.jsonl").touch()
    done = cli("train", *command, "--data", ".", "--base", "absent", "--out", "model")
    assert (done.returncode, "holds no examples" in done.stderr, Path("model").exists()) == (1, True, False)


def test_checkpoints_go_on_only_under_their_own_recipe(taught):
    recipe = Recipe("base", Path("model"), None, 4, 1e-3, 16, 20)
    recipe.freeze(taught[:2], brief=False)
    recipe.freeze(taught, brief=True)  # nothing has been learned yet
    Path("model/checkpoint-20").mkdir()
    recipe.freeze(taught, brief=True)
    with pytest.raises(SettingsError, match="other brief, data"):
        recipe.freeze(taught[:2], brief=False)


def written(*calls):
    return "".join(
        f"<tool_call>{json.dumps({'name': name, 'arguments': given})}</tool_call>" for name, given in calls
    )


@pytest.fixture
def reward(provider):
    """Its agent takes the first of the suite's words in a reminder, and otherwise a wrong one."""
    told = rf"memagent-reminder.*?\b({'|'.join(suite.WORDS)})\b|$"
    provider.agent = lambda seen: Say(re.search(told, seen.text)[1] or "zephyr")
    return Reward(Frozen(Player("openai:a", provider.url, 1)), reminder_price=0.1, refusal_price=0.25)


def test_the_reward_is_the_outcome_less_the_prices(provider, reward):
    rule = suite.requirement(suite.Draw(3, 2))[0].facts[0].quote
    first, idle, choice = (Origin(family="requirement", seed=3, distance=2, review=n) for n in range(3))
    recall = remind(rule, "uploads")
    for origin, reply, expected in [
        (choice, written(recall), 0.9),
        (choice, written(SILENT), 0),
        (choice, written(remind(rule, "absent")), -0.35),
        (choice, written(("memory_delete", {"key": "absent"}), recall), 0.65),
        (idle, written(SILENT), 1),
        (idle, written(recall), 0.9),
        (idle, "Hello!", 0.75),
        (first, written(save("any-key", rule), SILENT), 1),
        (first, written(SILENT), 0),  # the teacher cannot recall later what was not saved now
    ]:
        assert reward(origin, reply) == pytest.approx(expected), (origin, reply)
    assert len({seen.text for seen in provider.requests}) == len(provider.requests)


def test_choices_before_the_review_do_not_count(reward):
    at_home = Origin(family="preference", seed=3, distance=0, review=4)
    fact = suite.preference(suite.Draw(3, 0))[0].facts[1].content
    assert [reward(at_home, written(call)) for call in (SILENT, remind(fact, "style@home"))] == [0, 0.9]


def test_an_agent_that_is_down_stops_the_training_and_punishes_no_reply(provider, reward):
    provider.agent = lambda _: Raw(401, {"error": "no key"})
    with pytest.raises(ModelError, match=r"the agent gave no answer.*401"):
        reward.check()
