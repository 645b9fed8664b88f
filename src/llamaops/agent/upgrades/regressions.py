"""Deciding whether real traffic goes clearly worse than it did before. Pure."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..state.usage import Counts, Usage, total

TIMES_AS_OFTEN = 4
MIN_SPEEDS = 10  # on each side
SLOW = 0.5  # of the median before; nine speeds in ten must be under it


@dataclass(frozen=True)
class Regression:
    topic: str  # the same trouble has the same topic on any build
    words: str


@dataclass(frozen=True)
class Rate:
    """A kind of trouble, by the names of two counts: the troubles, and their chances."""

    count: str
    of: str
    words: str
    least: int
    # Clients cause some troubles themselves, so those need more evidence.
    least_share: float = 0
    least_before: int = 0  # chances on the old build


RATES = (
    Rate("crashes", "requests", "{} crashes or hangs in {} requests", 3),
    Rate("errors", "requests", "{} errors in {} requests", 10, 0, 10),
    Rate("empty", "with_room", "{} empty answers in {}", 10, 0.25, 10),
    Rate("read_again", "follow_ups", "{} conversations read again in {} turns", 10, 0.5, 10),
)


def find(before: Sequence[Usage], after: Sequence[Usage], upgraded: str) -> Iterator[Regression]:
    """Compare only the traffic of equal profiles, so that an edit is not taken for the build's fault.

    `upgraded` is the digest of the profile that was upgraded. It ran before, even with no traffic.
    """
    for env in sorted({upgraded, *(it.env for it in before)} & {it.env for it in after}):
        old, new = ([it for it in side if it.env == env] for side in (before, after))
        yield from _rates(total(old), total(new))
        for model in sorted({it.model for it in new}):
            own = (total(it for it in side if it.model == model) for side in (old, new))
            yield from _speeds(model, *own)


def _rates(old: Counts, new: Counts) -> Iterator[Regression]:
    for rate in RATES:
        old_count, old_chances = getattr(old, rate.count), getattr(old, rate.of)
        count, chances = getattr(new, rate.count), getattr(new, rate.of)
        usual = old_count / max(old_chances, old_count, 1)
        share = count / max(chances, count, 1)
        has_evidence = count >= rate.least and old_chances >= rate.least_before
        if has_evidence and share >= rate.least_share and share > TIMES_AS_OFTEN * usual:
            words = (
                f"{rate.words.format(count, chances)}, against {old_count} in {old_chances} before"
            )
            yield Regression(rate.count, words)


def _speeds(model: str, old: Counts, new: Counts) -> Iterator[Regression]:
    for kind, speeds in new.speeds.items():
        earlier = old.speeds.get(kind, ())
        if min(len(speeds), len(earlier)) < MIN_SPEEDS:
            continue
        usual, now = statistics.median(earlier), statistics.median(speeds)
        if statistics.quantiles(speeds, n=10, method="inclusive")[-1] < SLOW * usual:
            words = f"{now:.1f} tok/s for {kind}, against {usual:.1f} before"
            yield Regression(f"{model}: {kind}", words)
