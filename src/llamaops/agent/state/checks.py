"""The results of the checks that ask what clients ask, and the rule for a loss. Pure."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from ..wire import IF_SET

BUILT_IN = (
    "content", "stream", "tools", "json", "cache", "long-answer", "slots", "image", "vectors", "depth",
)  # fmt: skip
SAME_VECTORS = 0.98  # a cosine; other pooling gives about 0.6
SAME_LENGTH = 0.05  # the share by which the vectors' length may differ

# `skipped` has no evidence either way. `absent` means that the server does not offer this.
Result = Literal["passed", "failed", "skipped", "absent"]


@dataclass(frozen=True)
class CheckResult:
    """The result of one part of a check, for one model. Each part can be lost by itself."""

    name: str
    result: Result
    detail: str
    part: str = ""
    model: str = ""  # its profile
    passed_before: bool = field(default=False, metadata=IF_SET)  # of one that was skipped
    vectors: tuple[float, ...] = field(default=(), metadata=IF_SET)  # a sample, to compare with
    output: tuple[str, ...] = field(default=(), metadata=IF_SET)  # an own check's; never stored

    @property
    def works(self) -> bool:
        """Return whether the next release must pass this."""
        return self.result == "passed" or self.passed_before

    def is_like(self, other: "CheckResult") -> bool:
        return (self.name, self.part) == (other.name, other.part)


def counterpart(result: CheckResult, others: Sequence[CheckResult]) -> CheckResult | None:
    """Find the same check of the same model. If `others` lack that model, any model's will do."""
    of_its_model = [it for it in others if it.model == result.model]
    alike = [it for it in of_its_model or others if it.is_like(result)]
    return max(alike, key=lambda it: it.works, default=None)


def loss(before: CheckResult | None, after: CheckResult | None) -> CheckResult | None:
    """Return a failed result if something worked before, and no longer does."""
    if not before or not before.works:
        return None
    if not after:
        return CheckResult(before.name, "failed", "no model of this kind is served", before.part)
    if after.result in ("failed", "absent"):
        return replace(after, result="failed")
    if before.vectors and after.vectors and (how := _change_of(before.vectors, after.vectors)):
        return replace(after, result="failed", detail=f"{how}, so a stored index no longer fits")
    return None


def losses(before: Sequence[CheckResult], after: Sequence[CheckResult]) -> Iterator[CheckResult]:
    """Yield what worked and no longer does. Each loss names the model that had it."""
    for earlier in before:
        if lost := loss(earlier, counterpart(earlier, after)):
            yield replace(lost, model=earlier.model)


def carried(before: Sequence[CheckResult], result: CheckResult) -> CheckResult:
    """Keep a pass through a skip. Keep the first vectors too, so that small changes cannot add up."""
    earlier = counterpart(result, before)
    if not earlier or earlier.model != result.model or loss(earlier, result):
        return result
    passed_before = result.passed_before or (earlier.works and result.result == "skipped")
    return replace(result, passed_before=passed_before, vectors=earlier.vectors or result.vectors)


def merged(results: Iterable[CheckResult]) -> list[CheckResult]:
    """Give each check one result: failed if a part has failed, and else passed if one has passed."""
    parts: dict[tuple[str, str], list[CheckResult]] = {}
    for result in results:
        shown = replace(result, result="skipped") if result.result == "absent" else result
        parts.setdefault((result.model, result.name), []).append(shown)
    return [_merge(each) for each in parts.values()]


def abilities(results: Iterable[CheckResult]) -> dict[str, list[str]]:
    """Name the checks that each model has passed."""
    found: dict[str, list[str]] = {}
    working = (replace(it, result="passed") if it.works else it for it in results)
    for result in merged(working):
        if result.result == "passed":
            found.setdefault(result.model, []).append(result.name)
    return found


def _merge(parts: list[CheckResult]) -> CheckResult:
    decisive = min(parts, key=lambda it: ("failed", "passed", "skipped").index(it.result))
    if decisive.result == "failed":
        return decisive
    details = (
        it.detail if it.result == decisive.result else f"skipped: {it.detail}" for it in parts
    )
    return replace(decisive, detail="; ".join(dict.fromkeys(details)))


def _change_of(before: tuple[float, ...], after: tuple[float, ...]) -> str:
    """Say how vectors have changed. A sample begins with their number of dimensions."""
    (old_size, *old), (new_size, *new) = before, after
    if old_size != new_size:
        return f"its vectors have {new_size:.0f} dimensions, where they had {old_size:.0f}"
    old_length, new_length = math.hypot(*old), math.hypot(*new)
    cosine = sum(x * y for x, y in zip(old, new, strict=False)) / (old_length * new_length)
    if cosine < SAME_VECTORS:
        return f"its vectors have a cosine of {cosine:.2f} with the earlier ones"
    if abs(new_length / old_length - 1) > SAME_LENGTH:
        return f"its vectors are {new_length / old_length:.2f} times as long as the earlier ones"
    return ""
