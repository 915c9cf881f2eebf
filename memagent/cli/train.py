"""memagent train"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from .._support.faults import cause_of
from ..errors import MemagentError, SettingsError
from ..settings import Settings
from . import options
from .console import complain, extra, progress, say

if TYPE_CHECKING:
    from ..training.sources import Material

app = typer.Typer(help="Teach an open model to be the memory agent.")

Data = Annotated[Path, Option(help="The --out of `train data`, or one .jsonl file.")]
Out = Annotated[Path, Option(help="The folder for the model. The same command resumes into it.")]
Steps = Annotated[int | None, Option(min=1, help="Updates in all. By default, once through the examples.")]
Batch = Annotated[int, Option(min=1, help="Examples to an update, on each device.")]
LearningRate = Annotated[float, Option(min=0, help="At its peak.")]
Rank = Annotated[int, Option(min=1, help="Of the LoRA adapter.")]
SaveEvery = Annotated[int, Option(min=1, help="Updates between checkpoints.")]

_TEACHERS_TASKS = 200


@app.command()
@options.with_settings(without=Settings.model_fields.keys() - {"store", "preset", "window"})
def data(
    context: typer.Context,
    out: Annotated[Path, Option(help="The folder for train.jsonl and test.jsonl.")],
    trials: Annotated[list[Path] | None, Option(help="The --out of an ablation; repeatable.")] = None,
    tasks: Annotated[int, Option(min=0, help="Tasks of the basic suite for a teacher to review.")] = 0,
    hard_tasks: Annotated[
        int, Option(min=0, help="Tasks of the hard suite's tuning split, whose drafts a teacher checks.")
    ] = 0,
    distance: Annotated[
        list[int] | None, Option(min=0, help="Steps between a hard task's fact and its use; repeatable.")
    ] = None,
    seed: Annotated[int, Option(help="Of the first of those; far from the seeds of `ablate`.")] = 100_000,
    passed: Annotated[bool, Option("--passed", help="Only runs and trials that passed.")] = False,
    silence: Annotated[
        float, Option(min=0, max=1000, help="The most silent examples for each reminder.")
    ] = 3,
    hold_out: Annotated[list[str] | None, Option(help="A family to keep for the test; repeatable.")] = None,
) -> None:
    """Write examples from --store, --trials, --tasks and --hard-tasks, or else from the default store."""
    from ..store.database import Database
    from ..training import examples, sources

    settings, stored = options.settings_of(context), bool(context.params["store"])
    if not (stored or trials or tasks or hard_tasks) and not (stored := Database(settings.store).exists):
        complain("there is no store here, so the built-in suites' teachers write the examples")
        tasks = hard_tasks = _TEACHERS_TASKS
    found = sources.from_store(settings.store, only_passed=passed) if stored else []
    found += [trial for folder in trials or () for trial in sources.from_trials(folder, only_passed=passed)]
    with progress() as bar:
        found += bar.track(sources.from_teacher(tasks, seed), tasks, description="teaching")
        checked = sources.from_hard_suite(hard_tasks, seed, distance or ())
        found += bar.track(checked, hard_tasks, description="checking drafts")
        made = [
            e
            for material in bar.track(_best(found), description="writing")
            for e in material.examples(settings)
        ]
    if unknown := set(hold_out or ()) - {material.family for material in found}:
        raise SettingsError(f"there is no family {', '.join(sorted(unknown))} to hold out")
    train, test = examples.split(made, hold_out or ())
    if not train:
        runs = sum(len(material.histories) for material in found)
        why = "all their tasks fell to the test" if made else "none has a flawless review"
        raise SettingsError(f"nothing to train on in {runs} runs: {why}")
    with _writing(out):
        for name, part in ((examples.TRAIN, examples.balanced(train, silence)), (examples.TEST, test)):
            examples.write(out / name, part)
            reminders, names = sum(e.reminds for e in part), {e.task for e in part}
            say(f"{out / name}: {len(part)} examples of {len(names)} tasks, {reminders} with a reminder")


@app.command()
def sft(
    data: Data,
    base: Annotated[str, Option(help="The model to tune: a name on the Hugging Face Hub, or a folder.")],
    out: Out,
    brief: Annotated[
        bool, Option("--brief", help="Have the model learn its instructions, and not read them.")
    ] = False,
    steps: Steps = None,
    batch: Batch = 4,
    learning_rate: LearningRate = 2e-4,
    rank: Rank = 16,
    save_every: SaveEvery = 20,
) -> None:
    """Tune a model on the examples, with LoRA."""
    from ..training.examples import read
    from ..training.recipe import Recipe

    examples, recipe = read(data), Recipe(base, out, steps, batch, learning_rate, rank, save_every)
    with _writing(out):
        recipe.freeze(examples, brief=brief)
        with extra("train"):
            from ..training.trainers import sft
        sft(examples, recipe, brief=brief)
    say(f"Serve it with: transformers serve {out}")


@app.command()
def grpo(
    data: Data,
    base: Annotated[str, Option(help="The model to start from: the --out of `train sft`.")],
    out: Out,
    agent: Annotated[str, Option(help="The frozen agent: openai:NAME or anthropic:NAME.")],
    agent_base_url: Annotated[str | None, Option(help="Its server, if it is not the provider's.")] = None,
    agent_context: Annotated[int, Option(min=1, help="The steps that it keeps.")] = 2,
    reminder_price: Annotated[float, Option(min=0, help="Taken from the reward; a pass is 1.")] = 0.1,
    refusal_price: Annotated[float, Option(min=0, help="The same, for each refused call.")] = 0.25,
    group: Annotated[int, Option(min=2, help="Replies that are compared for each example.")] = 4,
    steps: Steps = None,
    batch: Batch = 2,
    learning_rate: LearningRate = 2e-5,
    rank: Rank = 16,
    save_every: SaveEvery = 5,
) -> None:
    """Teach a tuned model when to speak, from what its replies do for a frozen agent."""
    from ..evaluation.player import Player
    from ..training.examples import read
    from ..training.recipe import Recipe
    from ..training.reward import Frozen, Reward

    if agent == "rules":
        raise SettingsError("the agent must be a model: openai:NAME or anthropic:NAME")
    Settings.load(model=agent, base_url=agent_base_url)  # it holds the rules for a name and a URL
    examples = [example for example in read(data) if example.origin]
    if not examples:
        raise SettingsError(
            f"{data} has no examples that can be played again; write some with `train data --tasks`"
        )
    if len(examples) < batch:
        raise SettingsError(f"{data} has {len(examples)} examples to play, fewer than one --batch")
    recipe = Recipe(base, out, steps, batch, learning_rate, rank, save_every)
    reward = Reward(Frozen(Player(agent, agent_base_url, agent_context)), reminder_price, refusal_price)
    with _writing(out):
        prices = [reminder_price, refusal_price]
        recipe.freeze(examples, agent=agent, agent_context=agent_context, prices=prices, group=group)
        reward.check()
        with extra("train"):
            from ..training.trainers import grpo
        grpo(examples, recipe, reward, group=group)
    say(f"Serve it with: transformers serve {out}")


def _best(found: "list[Material]") -> "list[Material]":
    """`rules` is the baseline to beat, so it teaches only where no one else can."""
    if better := [material for material in found if material.by_a_model]:
        return better
    if found:
        complain("no model has reviewed these runs, so the examples can only teach what `rules` does")
    return found


@contextmanager
def _writing(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MemagentError(f"cannot make {out}: {cause_of(error)}") from None
