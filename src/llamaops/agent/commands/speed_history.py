"""The node's side of `history --speed`, and the trend that `status` gives."""

import statistics
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from .. import clock
from ..state import history, releases, settings, speeds
from ..state.speeds import DAY, Sample

MAX_POINTS = 1500  # of one series, which is more than a plot can show
# The days of a recent period, and of the period before it. The first pair with samples is used.
TREND_PERIODS = ((7, 30), (1, 7))
MIN_TREND_SAMPLES = 3


@dataclass(frozen=True)
class Series:
    profile: str
    source: str
    times: list[int]
    speeds: list[float]


@dataclass(frozen=True)
class Mark:
    time: int
    event: Literal["release", "reboot", "incident"]
    text: str
    new_build: str = ""  # if a release has changed the image


@dataclass(frozen=True)
class SpeedHistory:
    series: list[Series]
    marks: list[Mark]
    baselines: dict[str, float] = field(default_factory=dict)  # of each profile, today
    floors: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Trend:
    profile: str
    days: int
    speed: float  # the median of the probes in those last days
    earlier_days: int
    earlier_speed: float


def read(days: int | None) -> SpeedHistory:
    since = clock.now().timestamp() - days * DAY if days else 0
    everything = speeds.read()
    samples = [it for it in everything if it.time >= since and it.source != "boot"]
    span = samples[-1].time - samples[0].time if samples else 0
    series: dict[tuple[str, str], Series] = {}
    for it in speeds.medians(samples, span // MAX_POINTS + 1):
        own = series.setdefault((it.profile, it.source), Series(it.profile, it.source, [], []))
        own.times.append(it.time)
        own.speeds.append(round(it.speed, 2))
    marks = (it for it in (*_reboots(everything), *_changes()) if it.time >= since)
    in_order = sorted(marks, key=lambda it: it.time)
    return SpeedHistory(list(series.values()), in_order, releases.baselines(), _floors())


def _floors() -> dict[str, float]:
    kept = (member for it in reversed(releases.list_releases()) for member in it.members)
    least = {it.profile: float(it.values.get("MIN_TPS") or 0) for it in kept}
    baselines = releases.baselines().items()
    return {
        name: max(settings.installed().floor_share * speed, least.get(name, 0))
        for name, speed in baselines
    }


def trends(profiles: list[str]) -> list[Trend]:
    probes, now = [it for it in speeds.read() if it.source == "probe"], clock.now().timestamp()
    found = []
    for profile in profiles:
        ages = [((now - it.time) / DAY, it.speed) for it in probes if it.profile == profile]
        for days, more in TREND_PERIODS:
            recent = [speed for age, speed in ages if 0 <= age < days]
            earlier = [speed for age, speed in ages if days <= age < days + more]
            if min(len(recent), len(earlier)) >= MIN_TREND_SAMPLES:
                speed, before = map(statistics.median, (recent, earlier))
                found.append(Trend(profile, days, speed, more, before))
                break
    return found


def _reboots(samples: list[Sample]) -> list[Mark]:
    """Mark the first sample of each boot, but for the boot in which the record began."""
    boots = {it.profile: it.time for it in reversed(samples) if it.source == "boot"}
    return [Mark(time, "reboot", "reboot") for time in sorted(boots.values())[1:]]


def _changes() -> list[Mark]:
    marks, release, image = [], None, ""
    for entry in history.entries():
        time = int(datetime.fromisoformat(entry.time).timestamp())
        if entry.outcome == "ok" and entry.release not in (None, release):
            new_build = entry.image if image not in ("", entry.image) else ""
            release, image = entry.release, entry.image
            text = f"release {release}: {entry.profile} on {image}"
            marks.append(Mark(time, "release", text, new_build))
        elif entry.action == "incident" and entry.outcome not in ("suspect", "gave up", "ended"):
            marks.append(Mark(time, "incident", f"incident: {entry.outcome}"))
    return marks
