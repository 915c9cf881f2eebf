"""`import memagent` against `import openai`, each in a new process."""

import statistics
import subprocess
import sys
from collections.abc import Iterator

from .figures import Figure


def measure() -> Iterator[Figure]:
    rounds = [(_import("memagent"), _import("openai")) for _ in range(9)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    yield Figure("import memagent", ours, theirs, "ms", 1, note="against import openai")


def _import(name: str) -> float:
    program = f"import time; start = time.perf_counter(); import {name}; print(time.perf_counter() - start)"
    return float(subprocess.check_output([sys.executable, "-c", program])) * 1000
