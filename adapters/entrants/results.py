"""Read a benchmark's own figures from its own result file. Nothing is computed here."""

from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, NamedTuple

from memagent.errors import MemagentError
from memagent.recordings.decoding import load


class Result(NamedTuple):
    benchmark: str
    about: dict[str, Any]  # what the file says was run
    metrics: dict[str, float | None]


class _Format(NamedTuple):
    benchmark: str
    file: str
    mark: str  # a field that only this format has
    about: str
    metrics: str  # dotted paths; a path that leads to an object stands for all its numbers


_FORMATS = [
    _Format(
        "STATE-Bench",
        "metrics.json",
        "agent_pricing",
        "benchmark_version evaluation_protocol_id num_runs agent_model",
        "metrics",
    ),
    _Format(
        "Agent Memory Benchmark",
        "SPLIT.json",
        "memory_provider",
        "dataset split category memory_provider mode oracle answer_llm judge_llm",
        "accuracy correct total_queries avg_context_tokens avg_retrieve_time_ms ingestion_time_ms",
    ),
    _Format(
        "MemoryArena",
        "all_results.json",
        "overall_average_passrate",
        "",
        "overall_average_passrate avg_progress_score average_memory_length average_session_time",
    ),
    _Format(
        "MemPABench",
        "metrics/JUDGE.json",
        "E1_consistency",
        "run_dir judge_id",
        "E1_consistency E3_cross_scenario.consistency E4_pet",
    ),
]


def read(path: Path) -> Result:
    file = load(path)
    document = file.values[0] if len(file.values) == 1 and not file.skipped else None
    for format in _FORMATS:
        if isinstance(document, dict) and format.mark in document:
            about = {name: document[name] for name in format.about.split() if name in document}
            metrics = [pair for name in format.metrics.split() for pair in _numbers(document, name, path)]
            return Result(format.benchmark, about, dict(metrics))
    known = ", ".join(f"{format.benchmark}'s {format.file}" for format in _FORMATS)
    raise MemagentError(f"{path} is none of: {known}")


def _numbers(document: dict[str, Any], name: str, path: Path) -> list[tuple[str, float | None]]:
    try:
        value: Any = reduce(getitem, name.split("."), document)
    except (KeyError, TypeError):
        raise MemagentError(f"{path}: it has no {name}") from None
    found = {f"{name}.{k}": v for k, v in value.items()} if isinstance(value, dict) else {name: value}
    for field, number in found.items():
        if isinstance(number, str | bool):
            raise MemagentError(f"{path}: {field} is {number!r}, which is not a number")
    return [
        (field.removeprefix("metrics."), v) for field, v in found.items() if not isinstance(v, list | dict)
    ]
