"""A measured figure beside its target, as a table row and as a bar."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent


class Unavailable(Exception):
    """What a measurement needs is not here."""


@dataclass(frozen=True)
class Figure:
    what: str
    ours: float
    theirs: float
    unit: str
    target: float | None  # for ours / theirs
    at_least: bool = False
    note: str = ""

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs

    @property
    def met(self) -> bool:
        return self.target is None or (
            self.ratio >= self.target if self.at_least else self.ratio <= self.target
        )

    def row(self) -> str:
        target = f"{'≥' if self.at_least else '≤'} {self.target:.3g}" if self.target is not None else ""
        verdict = "" if self.target is None else "met" if self.met else "MISSED"
        amounts = [f"{value:,.0f}" if value >= 100 else f"{value:.3g}" for value in (self.ours, self.theirs)]
        cells = [
            self.what,
            *(f"{a} {self.unit}" for a in amounts),
            f"{self.ratio:.3g}",
            target,
            verdict,
            self.note,
        ]
        return f"| {' | '.join(cells)} |"


HEADER = "| what | ours | against | ratio | target | | note |\n|" + " --- |" * 7


def draw(figures: Sequence[Figure], path: Path) -> None:
    from matplotlib.figure import Figure as Sheet

    shown = [figure for figure in figures if figure.target and figure.ratio > 0]
    sheet = Sheet(figsize=(10, 0.34 * len(shown) + 1.2), layout="constrained")
    axes = sheet.subplots()
    for y, figure in enumerate(shown):
        axes.barh(y, figure.ratio - 1, left=1, color="#2a7f62" if figure.met else "#c4452f", height=0.6)
        axes.plot([figure.target or 1] * 2, [y - 0.42, y + 0.42], color="black")
    axes.set_yticks(range(len(shown)), [f"{figure.what}: {figure.ratio:.3g}" for figure in shown])
    axes.set(xscale="log", xlabel="ours / the reference (a black mark is the target; red misses it)")
    axes.axvline(1, color="grey", linewidth=0.6)
    axes.invert_yaxis()
    path.parent.mkdir(parents=True, exist_ok=True)
    sheet.savefig(path, dpi=110)


def recorded_runs() -> Path:
    folder = Path(os.environ.get("MEMAGENT_TEST_RUNS", ROOT.parent / "shared/runs"))
    if not (folder / "MANIFEST.json").exists():
        raise Unavailable("the public recorded runs are not here; point MEMAGENT_TEST_RUNS at them")
    return folder
