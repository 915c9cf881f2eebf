"""The presets, and `Preset`, which replaces the trigger or the policy of one."""

import inspect
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal

from ..errors import SettingsError
from .guard import Policy, guard
from .schedule import Checking, Interval, Schedule, Trigger

PresetName = Literal["paper", "standard", "lean", "check"]

SCHEDULES: dict[PresetName, Schedule] = {
    "paper": Schedule(
        Interval(1),
        reviews_opening=True,
        two_calls=True,
        strides=False,
        deadline=None,
        sees_more=False,
        max_chars=4000,  # the paper's method has no limit; its longest recorded reminder has 2,819 characters
    ),
    "standard": Schedule(Interval(1)),
    "lean": Schedule(Interval(4, or_on_news=True), background=True, cues=True),
    "check": Schedule(Checking(6), background=True, most_windows=4),
}


@dataclass(frozen=True)
class Preset:
    """The preset named `base`, with a trigger or a policy of your own.

    The default `base` is `check`. If you give a trigger, it is `standard`, whose reviews the agent waits for.
    """

    base: PresetName | None = None
    _: KW_ONLY
    trigger: Trigger | None = None
    policy: Policy = guard

    def __post_init__(self) -> None:
        if self.base is None:
            object.__setattr__(self, "base", "standard" if self.trigger else "check")
        if not isinstance(self.base, str) or self.base not in SCHEDULES:
            raise SettingsError(f"a preset's base is one of {', '.join(SCHEDULES)}, not {self.base!r}")
        if not isinstance(self.trigger, Trigger | None):
            raise SettingsError(f"trigger must be an instance of memagent.Trigger, not {self.trigger!r}")
        if not callable(self.policy) or inspect.iscoroutinefunction(self.policy):
            raise SettingsError(f"policy must be a plain function, not {self.policy!r}")

    def schedule(self, every: int | None) -> Schedule:
        base = SCHEDULES[self.base or "check"]
        if self.trigger:
            return replace(base, trigger=self.trigger, reviews_opening=False)
        if every and isinstance(base.trigger, Interval):
            return replace(base, trigger=replace(base.trigger, steps=every))
        return base
