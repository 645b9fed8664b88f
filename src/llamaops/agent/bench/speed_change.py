"""How one benchmark differs from an earlier one. Pure."""

from dataclasses import dataclass
from typing import Literal

from .results import Benchmark, Stats
from .spec import Level

DRIFT = 0.03  # speeds differ this much from one hour to the next, however steady each run is


@dataclass(frozen=True)
class SpeedChange:
    level: Level
    measure: Literal["prompt", "generation"]
    before: float
    after: float
    change: float  # as a share of `before`
    within_noise: bool | None  # None where there were too few runs to tell

    @property
    def meaning(self) -> str:
        if self.within_noise is None:
            return "too few runs to tell"
        return (
            "within the noise" if self.within_noise else "faster" if self.change > 0 else "slower"
        )

    def __str__(self) -> str:
        figures = (
            f"{self.before:.1f} -> {self.after:.1f} tok/s ({self.change:+.0%}, {self.meaning})"
        )
        return f"{self.level}: {self.measure} {figures}"


def compare(earlier: Benchmark, later: Benchmark) -> list[SpeedChange]:
    """Compare the levels that both runs have. Short prompts end too soon to compare prompt speed."""
    shifts = []
    for new in later.levels:
        if old := earlier.like(new.level):
            if old.prompt and new.prompt and new.level.depth:
                shifts.append(_shift(new.level, "prompt", old.prompt, new.prompt))
            if old.generation and new.generation:
                shifts.append(_shift(new.level, "generation", old.generation, new.generation))
    return shifts


def losses(shifts: list[SpeedChange], most: float) -> list[SpeedChange]:
    return [shift for shift in shifts if shift.change < -most and not shift.within_noise]


def is_within_noise(one: Stats, other: Stats) -> bool | None:
    if one.noise is None or other.noise is None:
        return None
    return abs(other.median - one.median) <= max(one.noise + other.noise, DRIFT * one.median)


def _shift(
    level: Level, measure: Literal["prompt", "generation"], old: Stats, new: Stats
) -> SpeedChange:
    change = new.median / old.median - 1
    return SpeedChange(level, measure, old.median, new.median, change, is_within_noise(old, new))
