"""memagent bench"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, TypeVar

import typer
from rich.table import Column, Table
from typer import Argument, Option

from .._support.text import counted
from ..errors import MemagentError
from . import options
from .console import complain, console, extra, print_json, progress
from .help_page import Command, Group

T = TypeVar("T")

app = typer.Typer(
    cls=Group,
    help="""Enter memagent in a public memory benchmark.

With no --model, the memory model is `rules`, which only matches patterns. See docs/evaluation.md.

memagent bench longmemeval longmemeval_s.json --limit 20""",
)

Checkout = Annotated[Path, Argument(help="The folder of your checkout of the benchmark.")]
Theirs = Annotated[
    list[str] | None, Argument(help="What follows -- is passed to the benchmark's own command.")
]

# No agent waits here, and the benchmark says whose words belong to which run.
_UNUSED = {"every", "deadline", "user_turns", "scope", "run_id", "disabled"}


@app.command(cls=Command)
@options.with_settings(without=_UNUSED)
def state_bench(
    context: typer.Context,
    checkout: Checkout,
    out: Annotated[Path, Option(help="The folder in which STATE-Bench works and leaves its results.")],
    arguments: Theirs = None,
) -> None:
    """Run STATE-Bench, with memagent as its memory.

    It first learns from the benchmark's training runs, and then runs its test tasks.

    memagent bench state-bench ../STATE-Bench --out results --model openai:gpt-5.4-mini -- --domain travel
    """
    from memagent.adapters.entrants.checkout import importing

    with importing("STATE-Bench", checkout, "state_bench"):
        from memagent.adapters.entrants.state_bench import run

    if metrics := run(checkout, out, arguments or [], options.with_model(context), _tracked):
        results([metrics])


@app.command(cls=Command)
@options.with_settings(without=_UNUSED | {"store"})
def amb(context: typer.Context, checkout: Checkout, arguments: Theirs = None) -> None:
    """Run the Agent Memory Benchmark, with memagent as its memory.

    memagent bench amb ../amb --model openai:gpt-5.4-mini -- --dataset locomo --split locomo10
    """
    from memagent.adapters.entrants.checkout import importing

    with importing("the Agent Memory Benchmark", checkout, "src/memory_bench"):
        from memagent.adapters.entrants.amb import run

    run(arguments or [], options.with_model(context))


@app.command(cls=Command)
@options.with_settings(without=_UNUSED)
def memoryarena(
    context: typer.Context,
    port: Annotated[int, Option(min=0, max=65535, help="The port on 127.0.0.1. 0 takes a free one.")] = 8000,
) -> None:
    """Serve memagent in the place of MemoryArena's memory server.

    memagent bench memoryarena --model openai:gpt-5.4-mini
    """
    from memagent.adapters.entrants.base import Entrant

    with extra("proxy"):
        from memagent.adapters.entrants.memoryarena import serve

    serve(Entrant(options.with_model(context)), port, lambda url: complain(f"serving MemoryArena at {url}"))


@app.command(cls=Command)
@options.with_settings(without=_UNUSED | {"store", "preset", "max_chars", "shadow"})
def longmemeval(
    context: typer.Context,
    file: Annotated[Path, Argument(help="A file in LongMemEval's format.", readable=False)],
    limit: Annotated[
        int | None, Option(min=1, help="Score only this many questions, from the start of the file.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Measure how well the answers in a LongMemEval file are found.

    It scores whether the turns with the answer are stored, and how high a search ranks them. That is not
    LongMemEval's own score.

    memagent bench longmemeval longmemeval_s.json --limit 20 --model openai:gpt-5.4-mini
    """
    from memagent.adapters.entrants.base import Entrant

    from ..evaluation.longmemeval import figures, read, score

    instances = read(file)
    if not (scorable := [instance for instance in instances if instance.scorable]):
        raise MemagentError(f"{file}: no question can be scored; one needs a turn with has_answer: true")
    if left_out := len(instances) - len(scorable):
        complain(
            f"left out {left_out} of {counted(len(instances), 'question')}, for which no turn has the answer"
        )
    settings = options.with_model(context)
    entrant = Entrant(settings.model_copy(update={"store": ":memory:"}))
    scored = [score(instance, entrant) for instance in _tracked(scorable[:limit])]
    rows = {system: figures([outcomes[system] for outcomes in scored]) for system in scored[0]}
    if as_json:
        for system, row in rows.items():
            print_json({"system": system, "model": settings.model, "questions": len(scored)} | row)
        return
    table = Table(
        "system", *(Column(name, justify="right") for name in rows["bm25"]), box=None, pad_edge=False
    )
    for system, row in rows.items():
        table.add_row(system, *(f"{figure:.3f}" for figure in row.values()))
    console().print(f"{counted(len(scored), 'question')}; the memory agent is {settings.model}", table)


@app.command(cls=Command)
def results(
    files: Annotated[list[Path], Argument(help="Result files that the benchmarks wrote.", readable=False)],
    as_json: options.AsJson = False,
) -> None:
    """Print the figures from a benchmark's own results file.

    memagent bench results metrics.json
    """
    from memagent.adapters.entrants.results import read

    for file, result in [(file, read(file)) for file in files]:
        if as_json:
            print_json({"file": str(file)} | result._asdict())
            continue
        table = Table(box=None, pad_edge=False, show_header=False)
        for name, value in (result.about | result.metrics).items():
            table.add_row(name, "" if value is None else str(value))
        console().print(f"{result.benchmark}: {file}", table)


def _tracked(items: Sequence[T]) -> Iterator[T]:
    with progress() as bar:
        yield from bar.track(items, description="learning")
