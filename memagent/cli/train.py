"""memagent train"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from .._support.faults import cause_of
from .._support.text import counted
from ..errors import MemagentError, SettingsError
from ..settings import Settings
from . import options
from .console import complain, extra, progress, say
from .help_page import Command, Group, RareOption

if TYPE_CHECKING:
    from ..training.sources import Material

app = typer.Typer(
    cls=Group,
    help="""Train an open model to be the memory model.

Run `data`, then `sft`, and then `grpo` if you wish. See docs/evaluation.md.

memagent train data --hard-tasks 200 --out data""",
)

Data = Annotated[Path, Option(help="The folder that `train data` wrote, or one .jsonl file of examples.")]
Out = Annotated[
    Path,
    Option(help="The folder for the model. If it is interrupted, the same command goes on where it stopped."),
]
Steps = Annotated[
    int | None, Option(min=1, help="How many updates to make. The default is one pass through the examples.")
]
Batch = Annotated[int, RareOption(min=1, help="How many examples go into one update, on each device.")]
LearningRate = Annotated[float, RareOption(min=0, help="The learning rate at its peak.")]
Rank = Annotated[int, RareOption(min=1, help="The rank of the LoRA adapter.")]
SaveEvery = Annotated[int, RareOption(min=1, help="The number of updates between checkpoints.")]

_TEACHERS_TASKS = 200


@app.command(cls=Command)
@options.with_settings(without=Settings.model_fields.keys() - {"store", "preset", "window"})
def data(
    context: typer.Context,
    out: Annotated[Path, Option(help="The folder for train.jsonl and test.jsonl.")],
    trials: Annotated[
        list[Path] | None,
        Option(
            help="Take the reviews from this --out folder of `memagent ablate`. The flag can be repeated."
        ),
    ] = None,
    tasks: Annotated[
        int, Option(min=0, help="Have the teacher review this many tasks of the basic suite.")
    ] = 0,
    hard_tasks: Annotated[
        int,
        Option(
            min=0,
            help="Have the teacher check the drafts in this many tasks of the hard suite's tuning split.",
        ),
    ] = 0,
    distance: Annotated[
        list[int] | None,
        RareOption(
            min=0,
            help="The number of steps between a fact and its use in a hard task. Repeat the flag to "
            "mix several. The default is 10 and 32.",
        ),
    ] = None,
    seed: Annotated[
        int,
        RareOption(
            help="The random seed of the teacher's first task. The default is far from the seeds that "
            "`ablate` uses."
        ),
    ] = 100_000,
    passed: Annotated[bool, Option("--passed", help="Take only the runs and trials that passed.")] = False,
    silence: Annotated[
        float,
        RareOption(
            min=0, max=1000, help="Keep at most this many silent examples for each one with a reminder."
        ),
    ] = 3,
    hold_out: Annotated[
        list[str] | None,
        RareOption(help="Put this family of tasks into test.jsonl only. The flag can be repeated."),
    ] = None,
) -> None:
    """Write training examples from stored runs, trials or built-in tasks.

    Choose the sources with --store, --trials, --tasks and --hard-tasks. With none of them, it reads the
    default store. If there is none, a scripted teacher that knows the right answers reviews built-in tasks.

    memagent train data --hard-tasks 200 --out data
    """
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
        raise SettingsError(f"nothing to train on in {counted(runs, 'run')}: {why}")
    with _writing(out):
        for name, part in ((examples.TRAIN, examples.balanced(train, silence)), (examples.TEST, test)):
            examples.write(out / name, part)
            reminders, names = sum(e.reminds for e in part), {e.task for e in part}
            size = f"{counted(len(part), 'example')} of {counted(len(names), 'task')}"
            say(f"{out / name}: {size}, {reminders} with a reminder")


@app.command(cls=Command)
def sft(
    data: Data,
    base: Annotated[str, Option(help="The model to tune: a name on the Hugging Face Hub, or a folder.")],
    out: Out,
    brief: Annotated[
        bool,
        RareOption(
            "--brief",
            help="Keep only the headings of the instructions in the prompt, and leave out the tools, "
            "so that the model learns them.",
        ),
    ] = False,
    steps: Steps = None,
    batch: Batch = 4,
    learning_rate: LearningRate = 2e-4,
    rank: Rank = 16,
    save_every: SaveEvery = 20,
) -> None:
    """Fine-tune a model on the examples, with LoRA.

    memagent train sft --data data --base HuggingFaceTB/SmolLM3-3B --out tuned
    """
    from ..training.examples import read
    from ..training.recipe import Recipe

    examples, recipe = read(data), Recipe(base, out, steps, batch, learning_rate, rank, save_every)
    with _writing(out):
        recipe.freeze(examples, brief=brief)
        with extra("train"):
            from ..training.trainers import sft
        sft(examples, recipe, brief=brief)
    say(f"Serve it with: transformers serve {out}")


@app.command(cls=Command)
def grpo(
    data: Data,
    base: Annotated[str, Option(help="The model to start from, which is the --out folder of `train sft`.")],
    out: Out,
    agent: Annotated[
        str, Option(help="The model that acts on the reminders, as openai:NAME or anthropic:NAME.")
    ],
    agent_base_url: Annotated[
        str | None, RareOption(help="The address of the agent's server. The default is the provider's.")
    ] = None,
    agent_context: Annotated[int, RareOption(min=1, help="How many of its latest steps the agent sees.")] = 2,
    reminder_price: Annotated[
        float, RareOption(min=0, help="What a reminder takes from the reward. A passed task earns 1.")
    ] = 0.1,
    refusal_price: Annotated[
        float, RareOption(min=0, help="What each tool call that memagent refuses takes from the reward.")
    ] = 0.25,
    group: Annotated[
        int, RareOption(min=2, help="How many replies are sampled and compared for each example.")
    ] = 4,
    steps: Steps = None,
    batch: Batch = 2,
    learning_rate: LearningRate = 2e-5,
    rank: Rank = 16,
    save_every: SaveEvery = 5,
) -> None:
    """Teach a tuned model when to speak, by reinforcement learning.

    The model is rewarded when an agent, which is not trained, passes a task after its reply.

    memagent train grpo --data data --base tuned --agent openai:gpt-5.4-mini --out rewarded
    """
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
        raise SettingsError(f"{data} has {counted(len(examples), 'example')} to play, fewer than one --batch")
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
