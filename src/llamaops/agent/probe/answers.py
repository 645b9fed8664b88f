"""Judging whether one answer is right, wrong or corrupt. Pure."""

import re

from ..system.reply import excerpt
from .questions import Answer

_SHORT_UNIT, _MAX_UNIT = 24, 200  # characters
_RULE = re.compile(r"[-=_*#~|:+ \u2500-\u257f]+")  # what rules and table borders are drawn with
_MAX_RULE = 160


def is_right(answer: Answer) -> bool:
    question = answer.question
    if question.exact:
        return answer.content.strip() == question.expected and answer.finish == "stop"
    # A model that never closes its thinking has all its words filed as reasoning.
    said = answer.content.strip() or (answer.reasoning if answer.finish == "stop" else "")
    return bool(question.expected) and question.expected.lower() in said.lower()


def is_unfinished(answer: Answer) -> bool:
    """Return whether an answer ran out of tokens before it reached the point, as a thinking model's can."""
    return answer.finish == "length" and not is_right(answer) and not corruption(answer)


def is_wrong(answer: Answer) -> bool:
    if not answer.question.expected or is_right(answer):
        return False
    if (
        answer.reply.status == 500
    ):  # a server can outlive an error of the card; a full context is no fault
        return "Context size" not in answer.reply.text
    return bool(answer.finish) and not _is_still_thinking(answer)


def _is_still_thinking(answer: Answer) -> bool:
    """Return whether an answer ran out of tokens while it was reasoning about the question."""
    unparsed = answer.content.lstrip().startswith("<think>") and "</think>" not in answer.content
    thoughts = answer.content if unparsed else "" if answer.content.strip() else answer.reasoning
    words = filter(None, (answer.question.expected, answer.question.subject))
    return answer.finish == "length" and any(word.lower() in thoughts.lower() for word in words)


def corruption(answer: Answer) -> str | None:
    """Say why this one answer proves that the model is broken, if it does."""
    if answer.nan and answer.question.passages:
        return f"its {'scores' if answer.question.kind == 'rerank' else 'vectors'} are NaN"
    if answer.nan:
        said = excerpt(answer.content or answer.reasoning, 40)
        return f"its log-probabilities are NaN, and it answers {said}"
    for name, text in (("answer", answer.content), ("reasoning", answer.reasoning)):
        if unit := repeating_tail(text):
            return f"its {name} ends in {unit!r} over and over"
    return None


def repeating_tail(text: str) -> str | None:
    """Return the text that is repeated at the end, if it is repeated more often than prose would."""
    backwards = text[-2000:][::-1]
    for length in range(1, min(_MAX_UNIT, len(backwards)) + 1):
        unit, run = backwards[:length], length
        while run < len(backwards) and backwards[run] == backwards[run - length]:
            run += 1
        if run >= max(16, (6 if length <= _SHORT_UNIT else 4) * length) and not _is_layout(
            unit, run, backwards[run:]
        ):
            return unit[::-1]
    return None


def _is_layout(unit: str, run: int, before_backwards: str) -> bool:
    """Return whether a repeat is only a rule, a table's border or an indent in a text that has words too."""
    is_drawn = _RULE.fullmatch(unit) and (unit.strip() or before_backwards.startswith("\n"))
    return bool(is_drawn and run < _MAX_RULE and before_backwards.strip())
