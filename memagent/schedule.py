"""The presets, and when a review is due."""

from dataclasses import dataclass
from typing import Literal

PresetName = Literal["paper", "standard"]


@dataclass(frozen=True)
class Preset:
    every: int = 1
    reviews_opening: bool = False  # before step 1, when there is only the task to read
    two_calls: bool = False  # one to update the bank, then one to decide
    strides: bool = True  # the prompt grows at its end instead of sliding by one, so providers cache it
    deadline: float | None = 20.0  # how long the agent waits; None is for as long as it takes


PRESETS: dict[PresetName, Preset] = {
    "paper": Preset(reviews_opening=True, two_calls=True, strides=False, deadline=None),
    "standard": Preset(),
}


def due(preset: Preset, steps: int, reviewed: int | None) -> bool:
    """Whether to review a run of `steps` steps that had `reviewed` steps at its last review."""
    if reviewed is None and preset.reviews_opening:
        return True
    return steps - (reviewed or 0) >= preset.every
