"""memagent ablate"""

import json
import os
import sys
from contextlib import closing
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich import table
from typer import Option

from .._support.text import counted, decode_text
from ..errors import MemagentError, SettingsError
from ..settings import Settings
from . import options
from .console import complain, console, extra, progress, say
from .help_page import RareOption

if TYPE_CHECKING:
    from ..evaluation.figures import Table
    from ..evaluation.plan import Plan
    from ..evaluation.plan_file import PlanFile, Published
    from ..evaluation.stage import Benchmark
    from ..evaluation.trial import Row
    from ..evaluation.verdict import Requirements

_PLANNED = {
    "model",
    "base_url",
    "small_model",
    "every",
    "window",
    "timeout",
    "max_chars",
    "max_cost",
    "user_turns",
    "embedder",
    "instructions",
    "model_options",
}
_TaskOption = partial(Option, rich_help_panel="Which tasks")
_GateOption = partial(Option, rich_help_panel="As a gate for a release")


class Split(StrEnum):
    TUNING = "tuning"
    REPORTING = "reporting"


def _read_plan(context: typer.Context, file: Path | None) -> Path | None:
    """Runs before the other flags are parsed, so that the file gives their defaults."""
    from ..evaluation import plan_file

    context.obj = plan_file.read(file) if file else plan_file.PlanFile()
    context.default_map = context.obj.flags
    return file


@options.with_settings(without=Settings.model_fields.keys() - _PLANNED)
def ablate(
    context: typer.Context,
    out: Annotated[
        Path,
        Option(
            help="The folder for the results. If it is interrupted, the same command goes on where it "
            "stopped."
        ),
    ],
    plan_file: Annotated[
        Path | None,
        _TaskOption(
            "--plan",
            is_eager=True,
            callback=_read_plan,
            help="A TOML file that names a public benchmark and gives defaults for these flags.",
        ),
    ] = None,
    checkout: Annotated[
        Path | None, _TaskOption(help="The folder of your checkout of the benchmark that the --plan names.")
    ] = None,
    agent: Annotated[
        str | None,
        Option(
            help="The agent's model, as openai:NAME or anthropic:NAME. A --suite of your own brings "
            "its own agent."
        ),
    ] = None,
    agent_base_url: Annotated[
        str | None,
        RareOption(
            help="The address of the agent's server. The default is --base-url if the provider is the same."
        ),
    ] = None,
    suite: Annotated[
        Path | None,
        _TaskOption(
            help="`hard` for the hard suite, or a Python file with your own `agent` and `tasks`. The "
            "default is the basic suite."
        ),
    ] = None,
    dialogues: Annotated[
        Path | None,
        _TaskOption(help="Take the tasks from a file or folder in the Schema-Guided Dialogue format."),
    ] = None,
    split: Annotated[
        Split | None,
        _TaskOption(
            metavar="NAME",
            help="Which part of the hard suite or of the dialogues to run: `tuning` or `reporting`. "
            "The default is `reporting` for the hard suite, and all of the dialogues.",
        ),
    ] = None,
    conditions: Annotated[
        str,
        Option(
            help="The kinds of memory to compare, with commas between them. docs/evaluation.md lists them."
        ),
    ] = "none,bm25,rules,standard,oracle",
    tasks: Annotated[
        int | None,
        _TaskOption(
            min=1,
            help="How many tasks to run. The default is 32 of the basic suite, 40 of the hard suite, "
            "and all of any other.",
        ),
    ] = None,
    model_tasks: Annotated[
        int | None,
        RareOption(
            min=1, help="To save money, give only this many tasks to the conditions that call a memory model."
        ),
    ] = None,
    repeats: Annotated[
        int, Option(min=1, help="How many times each task is tried under each condition.")
    ] = 3,
    seed: Annotated[int, RareOption(help="The random seed of a built-in suite's first task.")] = 0,
    distance: Annotated[
        list[int] | None,
        RareOption(
            min=0,
            help="The number of steps between a fact and its use in a built-in task. Repeat the flag "
            "to mix several.",
        ),
    ] = None,
    agent_context: Annotated[
        int, RareOption(min=1, help="How many of its latest steps the built-in agent sees.")
    ] = 2,
    workers: Annotated[int, Option(min=1, help="How many trials run at once.")] = 4,
    ray: Annotated[str | None, RareOption(help="Run the trials on the Ray cluster at this address.")] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print an estimate of the cost, and run nothing.")
    ] = False,
    retry_crashed: Annotated[
        bool,
        RareOption("--retry-crashed", help="Run the trials that crashed again, such as after an outage."),
    ] = False,
    details: Annotated[
        bool,
        Option("--details", help="Print all the report's tables and verdicts, and not only the first table."),
    ] = False,
    failure: Annotated[
        str | None, _GateOption(help="Promote a preset only if it fails less often in this family of tasks.")
    ] = None,
    cost_limit: Annotated[
        float | None,
        _GateOption(
            min=0, help="Promote a preset only if memory costs at most this many US dollars a trial."
        ),
    ] = None,
    canary: Annotated[
        Path | None,
        _GateOption(
            help="Promote a preset only if this file, the output of `memagent canary --json`, says healthy."
        ),
    ] = None,
) -> None:
    """Run the same tasks with several kinds of memory, and say which did best.

    With no --agent, a stand-in plays the agent, and no key is needed. With no --model, the agent's model is
    the memory model too. See docs/evaluation.md.

    memagent ablate --suite hard --tasks 4 --repeats 1 --conditions none,bm25,oracle --out results
    memagent ablate --agent openai:gpt-5.4-mini --conditions none,check --out results --dry-run
    """
    with extra("ablate"):
        from ..evaluation import report  # noqa: F401  (a missing extra must show before anything is spent)
        from ..evaluation.plan import Plan, estimate
        from ..evaluation.verdict import Requirements

    written: PlanFile = context.obj
    named = context.params["model"] or os.environ.get("MEMAGENT_MODEL")
    settings = (
        options.settings_of(context, model=named or agent) if named or agent else options.with_model(context)
    )
    same_server = settings.model == "rules" or str(settings.model).split(":")[0] == str(agent).split(":")[0]
    planned = settings.model_dump(include=_PLANNED) | (
        {} if named else {"base_url": settings.base_url or agent_base_url}
    )
    planned["model_options"] = json.dumps(planned["model_options"])  # a plan is hashed
    hard = suite == Path("hard") and not suite.is_file()
    plan = Plan(
        conditions=tuple(dict.fromkeys(name.strip() for name in conditions.split(","))),
        tasks=tasks,
        repeats=repeats,
        settings=tuple(planned.items()),
        model_tasks=model_tasks,
        suite=str(suite.absolute()) if suite and not hard else None,
        hard=hard,
        dialogues=str(dialogues.absolute()) if dialogues else None,
        split=split.value if split else None,
        agent=agent,
        agent_base_url=agent_base_url or (settings.base_url if same_server else None),
        seed=seed,
        distances=tuple(distance or ()),
        context=agent_context,
        benchmark=_benchmark(written, plan_file, checkout),
        models=tuple(written.models.items()),
        records=str(out.absolute() / "benchmark"),
    )
    terms = Requirements(failure, cost_limit, _verdict_in(canary) if canary else None)
    with extra("memos" if "memos" in plan.conditions else "mem0"):
        plan.check()
    if dry_run:
        print(estimate(plan, plan.trials()))
        return
    if not ray:  # there it is the nodes that need the keys
        plan.check_ready()
    try:
        _report(_run(plan, out.absolute(), workers, ray, retry_crashed), terms, written.paper, out, details)
    except OSError as error:
        raise MemagentError(f"cannot write the results to {out}: {error}") from None


def _benchmark(written: "PlanFile", file: Path | None, checkout: Path | None) -> "Benchmark | None":
    if written.benchmark is None:
        if checkout:
            raise SettingsError("--checkout needs a --plan that names a benchmark")
        return None
    from ..adapters import tasks

    found: Benchmark = tasks.named(written.benchmark, str(file), checkout)
    return found


def _run(plan: "Plan", out: Path, workers: int, ray: str | None, retry_crashed: bool) -> "list[Row]":
    from ..evaluation import runner
    from ..evaluation.plan import estimate

    plan.freeze(out)
    folder = runner.Folder(out)
    if retry_crashed:
        folder.reopen_crashed(plan)
    keys = [key for key in plan.trials() if not folder.has(key)]
    complain(estimate(plan, keys))
    with extra("ray"):
        pool = runner.Cluster(ray) if ray and keys else runner.Threads(workers)
    try:
        with closing(pool), progress() as bar:
            task = bar.add_task("trials", total=len(plan.trials()), completed=len(plan.trials()) - len(keys))
            runner.run(plan, keys, folder, pool, workers, partial(bar.advance, task))
    except KeyboardInterrupt:
        complain("stopped; the same command goes on from here")
        sys.stderr.flush()
        os._exit(130)  # Python would wait for the trials that are under way, and go on spending
    return folder.rows(plan)


def _report(
    rows: "list[Row]", terms: "Requirements", paper: "Published | None", out: Path, details: bool
) -> None:
    from ..evaluation import figures, report, verdict

    results = figures.Results(rows)
    beside = [results.beside(paper)] if paper else []
    tables = [report.table(results), *beside, *results.tables(), verdict.coverage(results, terms)]
    sentence, verdicts = report.sentence(results), verdict.verdicts(results, terms)
    report.write_parquet(rows, out / "trials.parquet")
    report.write_html(results, sentence, tables, verdicts, out)
    say(sentence, "")
    for shown in tables if details else tables[: 1 + len(beside)]:
        _print(shown)
    if details or terms != verdict.Requirements():
        say(*verdicts)
    say(f"The report is {out / 'report.html'}" + ("" if details else "; --details prints the rest here."))
    if crashed := [row for row in rows if row.status == "crashed"]:
        complain(
            f"{len(crashed)} of {counted(len(rows), 'trial')} crashed, which counts as failing; "
            f"the first error: {crashed[0].error}"
        )
        raise typer.Exit(len(crashed) == len(rows))


def _print(shown: "Table") -> None:
    grid = table.Table(*shown.header, box=None, pad_edge=False)
    for line in shown.rows:
        grid.add_row(*line)
    if shown.title:
        console().print(shown.title, style="bold")
    console().print(grid)
    for term, meaning in shown.terms.items():
        console().print(f"  {term}: {meaning}", style="dim")
    console().print()


def _verdict_in(receipt: Path) -> str:
    try:
        return str(json.loads(decode_text(receipt.read_bytes()))["verdict"])
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise SettingsError(f"{receipt} is not a canary's receipt: {error!r}") from None
