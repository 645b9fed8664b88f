"""`tune`: one trial of the release transaction for each candidate, and the choice among them."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from llamaops.agent.bench import trials
from llamaops.agent.bench.results import LevelResult, Stats
from llamaops.agent.bench.speed_change import is_within_noise
from llamaops.agent.bench.trials import Trial
from llamaops.agent.errors import Exit, Failure, Problem, refusal
from llamaops.agent.release import runner
from llamaops.agent.state.change import Request
from llamaops.config import for_agent
from llamaops.config.candidates import Candidate
from llamaops.config.files import shown
from llamaops.config.inventory import Host
from llamaops.config.scaffold import NewFile
from llamaops.config.templates import Templates
from llamaops.operations import upload
from llamaops.operations.change import cancel
from llamaops.operations.run import Run
from llamaops.remote import program

RESUME = "Run the same command to continue from there."


@dataclass(frozen=True)
class Tried:
    candidate: Candidate
    trial: Trial

    def figures(self, case: str) -> LevelResult | None:
        levels = self.trial.benchmark.levels if self.trial.benchmark else []
        return next((found for found in levels if found.level.case == case), None)

    @property
    def speed(self) -> Stats | None:
        return short.generation if (short := self.figures("short")) else None

    @property
    def speed_when_full(self) -> Stats | None:
        return full.generation if (full := self.figures("fill")) else None

    @property
    def recalled(self) -> bool | None:
        """Return whether it recalled a code word from the start of a full context."""
        return full.recalled if (full := self.figures("fill")) else None

    @property
    def vram_mib(self) -> int | None:
        return self.trial.benchmark.peak_vram_mib if self.trial.benchmark else None

    @property
    def spare(self) -> float | None:
        """Return the share of the VRAM that stayed free."""
        total = self.trial.benchmark and self.trial.benchmark.vram_total_mib
        return 1 - self.vram_mib / total if self.vram_mib and total else None

    @property
    def context(self) -> float:
        return int(self.candidate.profile.values.get("CTX") or 0) or math.inf  # the model's own


class Sweep:
    def __init__(self, run: Run, node: Host, candidates: list[Candidate], *, now: bool) -> None:
        self.run, self.node, self.candidates = run, node, candidates
        self.name, templates = candidates[0].profile.name, Templates(node.folder)
        self.change = for_agent.change(node, Request("tune", self.name, now=now), run.warner(node))
        defaults = for_agent.profile_defaults(node)
        self.envs = [it.profile.with_defaults(defaults).env(templates) for it in candidates]
        self.tried: list[Tried] = []

    def perform(self, *, fresh: bool) -> None:
        agent, count = self.run.on(self.node), len(self.envs)
        known = [None] * count if fresh else agent.call(trials.load, self.envs)
        if left := sum(trial is None for trial in known):
            action = (
                f"take over the server of {self.node.name}, to try {left} variants of {self.name}"
            )
            self.run.operator.require_consent(self.node.name, action)
        if fresh:
            agent.call(trials.delete, self.envs)
        for place, (candidate, trial) in enumerate(zip(self.candidates, known, strict=True)):
            label = f"{place + 1} of {count}: {candidate}"
            if trial:
                self.run.say(self.node, "recalled", f"{label}, from {trial.time[:10]}")
            else:
                self.run.say(self.node, "trying", label)
                upload.send(self.run, self.node, candidate.profile.uploads)
                trial = self._try(self.envs[place])
            if trial.failure:
                self.run.say(self.node, "failed", trial.failure)
            self.tried.append(Tried(candidate, trial))

    def _try(self, env: str) -> Trial:
        desired = replace(
            self.change.desired, profiles=self.change.desired.profiles | {self.name: env}
        )
        try:
            change = replace(self.change, desired=desired)
            done = self.run.on(self.node).call(runner.launch, change, program.source())
        except KeyboardInterrupt:
            self.run.leave(self.node)
            cancel(self.run, self.node)
            ended = Problem(
                self.node.name,
                "the sweep was cancelled, and the original release is serving again",
                RESUME,
            )
            raise Failure(Exit.CHECK_FAILED, ended) from None
        except Failure as failure:
            if not self.tried:
                raise
            stopped = Problem(
                self.node.name, f"the sweep stopped after {len(self.tried)} trials", RESUME
            )
            raise Failure(failure.code, *failure.problems, stopped) from None
        return done.trial or Trial("the node gave no result")


def recommend(tried: list[Tried], spare: float, *, for_speed: bool) -> Tried | None:
    """Choose among the candidates that leave VRAM to spare: by context and then speed, or the reverse.

    One that forgets the start of its context is chosen only if all do.
    Speeds within the noise of the best count as equal. The last tie goes to the least VRAM.
    """
    left = [one for one in tried if not one.trial.failure and (one.spare or -1) >= spare]
    left = [one for one in left if one.recalled is not False] or left
    for narrow in (_fastest, _longest) if for_speed else (_longest, _fastest):
        left = left and narrow(left)
    return min(left, key=lambda one: one.vram_mib or 0, default=None)


def save_as(file: NewFile, best: Tried) -> Path:
    if not replace(file, text=best.candidate.text()).write():
        cause = "was created by someone else during the run"
        raise refusal(shown(file.path), cause, "Run this again with another name.")
    return file.path


def _longest(tried: list[Tried]) -> list[Tried]:
    longest = max(one.context for one in tried)
    return [one for one in tried if one.context == longest]


def _fastest(tried: list[Tried]) -> list[Tried]:
    timed = [(one, one.speed) for one in tried if one.speed]
    best = max((speed for _, speed in timed), key=lambda speed: speed.median)
    return [one for one, speed in timed if speed is best or is_within_noise(best, speed)]
