"""The result of a probe as it is reported: the verdict, with its measurements and the answer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..state.cards import CardMemory
from ..state.checks import CheckResult
from ..system.reply import excerpt
from ..verdict import Cause, Verdict
from .advice import next_step, next_step_for_engine
from .answers import is_right
from .judge import Evidence, judge

SHOWN = 60  # characters of an answer


@dataclass(frozen=True)
class Health:
    verdict: Verdict
    profile: str = ""
    question: str = ""
    answer: str = ""
    speed: float | None = None
    baseline: float | None = None
    vram_used: int | None = None
    vram_total: int | None = None
    rival: str = ""
    fix: str = ""
    lasting_cause: str = ""  # why a restart would not cure the fault
    expected: str = ""  # the word that makes the answer right
    on_gpu: bool = True  # False if it is meant to run on the CPU
    models: tuple["Health", ...] = ()  # if the server has several
    cards: tuple[CardMemory, ...] = ()
    warnings: tuple[Cause, ...] = ()  # troubles that the watchdog has noticed
    checks: tuple[CheckResult, ...] = ()  # of what clients ask, as run now or as recorded
    lost: tuple[str, ...] = ()  # the names of those that fail now, and have passed before

    @staticmethod
    def of_several(models: Sequence["Health"], profile: str) -> "Health":
        """Return a server's health. It has the verdict and the figures of its worst model."""
        worst = min(models, key=lambda model: model.verdict.rank)
        verdict = worst.verdict.about(worst.profile)
        if verdict.name == "ok":
            verdict = Verdict("ok", _all_answer([it for it in models if it.verdict.name == "ok"]))
        with_card = next((it for it in (worst, *models) if it.vram_total), worst)
        return replace(
            worst,
            verdict=verdict,
            profile=profile,
            vram_used=with_card.vram_used,
            vram_total=with_card.vram_total,
            cards=with_card.cards,
            on_gpu=any(model.on_gpu for model in models),
            models=tuple(models),
        )

    @property
    def is_curable(self) -> bool:
        """Return whether a restart can help.

        The watchdog, the post-boot check and `bench` all use this.
        """
        return self.verdict.is_curable and not self.rival and not self.lasting_cause

    def because(self, cause: Cause) -> "Health":
        verdict = replace(self.verdict, reason=f"{self.verdict.reason}; {cause.text}")
        return replace(self, verdict=verdict, fix=cause.fix, lasting_cause=cause.text)

    @property
    def pace(self) -> str:
        usual = f" (baseline {self.baseline:.1f})" if self.baseline else ""
        return f"{self.speed:.1f} tok/s{usual}" if self.speed else ""

    @property
    def vram(self) -> str:
        if self.vram_total and len(self.cards) > 1:
            return " and ".join(f"{card.used} of {card.total} MiB" for card in self.cards)
        return f"{self.vram_used} of {self.vram_total} MiB" if self.vram_total else ""

    @property
    def exchange(self) -> str:
        """Return the question, and the part of the answer that has the expected word."""
        answer = self.answer.strip()
        end = answer.lower().find(self.expected.lower()) + len(self.expected)
        shown = answer if end <= SHOWN else f"...{answer[end - SHOWN + 10 :]}"
        return f"{self.question} {excerpt(shown, SHOWN)}" if self.question else ""

    @staticmethod
    def of(
        evidence: Evidence, profile: str = "", baseline: float | None = None, *, ours: bool = True
    ) -> "Health":
        verdict = judge(evidence)
        checked = [answer for answer in evidence.answers if answer.question.expected]
        shown = next(filter(is_right, checked), checked[0] if checked else None)
        advise = next_step if ours else next_step_for_engine
        return Health(
            verdict,
            profile,
            question=shown.question.text if shown and shown.finish else "",
            answer=shown.content if shown else "",
            expected=shown.question.expected if shown else "",
            speed=evidence.usual_speed or (evidence.speeds[-1] if evidence.speeds else None),
            baseline=baseline,
            vram_used=evidence.card.used if evidence.card else None,
            vram_total=evidence.card.total if evidence.card else None,
            cards=evidence.card.each if evidence.card else (),
            rival=evidence.rival,
            on_gpu=evidence.checks_gpu,
            fix=advise(verdict, evidence.card.fault_kind if evidence.card else "other"),
        )


def _all_answer(models: Sequence[Health]) -> str:
    """Word one reason for several healthy models. It claims only what holds for each."""
    if len({model.verdict.reason for model in models}) == 1:
        return f"each loaded model gives {models[0].verdict.reason}"
    return "; ".join(f"{model.profile} gives {model.verdict.reason}" for model in models)
