"""Questions whose answers are known, and asking them."""

import math
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, islice

from ..profile.types import Kind
from ..state.settings import ProbeStyle
from ..system.reply import Reply, items, number, speed_in
from .api import Api

CHAT = "/v1/chat/completions"
SHORT_ANSWER = 32  # tokens
THINKING_ANSWER = 512
THINKING_BUDGET = 384  # of those, for a model that cannot be told not to think

# Even a 135M model knows these, and none is the answer to another.
CAPITALS = {
    "Austria": "Vienna",
    "Finland": "Helsinki",
    "France": "Paris",
    "Germany": "Berlin",
    "Greece": "Athens",
    "Hungary": "Budapest",
    "Ireland": "Dublin",
    "Italy": "Rome",
    "Japan": "Tokyo",
    "Norway": "Oslo",
    "Poland": "Warsaw",
    "Portugal": "Lisbon",
    "Russia": "Moscow",
    "Spain": "Madrid",
}
# A long prompt goes through the matrix kernels that a short one never touches.
PREAMBLE = (
    "A river begins as rain or melting snow on high ground. Small streams join one another, and "
    "the water cuts a valley as it runs downhill. Where the land is steep the current is fast, and "
    "it carries stones and gravel. Lower down the river slows, widens and bends, and drops sand "
    "along its banks. After heavy rain it may spill over the fields, and leave behind a layer of "
    "rich soil. People have long settled beside rivers, because they give water to drink, fish to "
    "eat, power for mills and a road for boats. Many towns grew up at a ford or a bridge, where "
    "traders met and held their markets. Some of those towns became great cities, with harbours, "
    "schools and palaces, and a few became the seats of governments. At last the river reaches the "
    "coast, where it spreads into a delta or opens into an estuary, and its fresh water mixes with "
    "the sea.\n\nNow a different question. "
)
ESSAY_TOPICS = ("how bread is made", "why the seasons change", "the history of the printing press")


@dataclass(frozen=True)
class Question:
    prompt: str
    expected: str = ""  # none for an essay, which is asked for its speed
    exact: bool = False
    subject: str = ""  # a word that coherent reasoning about it would use
    kind: Kind = "chat"
    passages: tuple[str, ...] = ()  # for an embedding or rerank model to choose from

    @property
    def text(self) -> str:
        """Return the prompt without its preamble."""
        return self.prompt.rpartition(PREAMBLE.partition("\n\n")[2])[2]


@dataclass(frozen=True)
class Answer:
    question: Question
    reply: Reply
    content: str = ""
    reasoning: str = ""
    finish: str = ""
    nan: bool = False
    tokens: int = 0
    speed: float = 0  # tokens a second, by the server's own clock if it is a chat model
    stall: str = ""  # why the server counts as hung, if no answer came
    is_withdrawn: bool = False  # the question gave up its place behind other requests


def questions(style: ProbeStyle, preamble: str = "") -> Iterator[Question]:
    """Yield two different questions, since one wrong answer is not yet garbage."""
    for country in random.sample(list(CAPITALS), 2):
        if style == "exact-ok":
            yield Question(f"{preamble}Reply with the single word OK.", "OK", exact=True)
        else:
            prompt = f"{preamble}What is the capital of {country}?"
            yield Question(prompt, CAPITALS[country], subject=country)


def essay() -> Question:
    return Question(f"Write a detailed essay on {random.choice(ESSAY_TOPICS)}.")


def long_preamble(paragraphs: float) -> str:
    """Repeat the preamble to this many paragraphs, in whole sentences."""
    text, _, ending = PREAMBLE.partition("\n\n")
    sentences = re.findall(r"[^.]+\.", f" {text}")
    count = max(math.ceil(paragraphs * len(sentences)), 1)
    return f"{''.join(islice(cycle(sentences), count)).strip()}\n\n{ending}"


def request_body(question: Question, tokens: int, model: str = "") -> dict[str, object]:
    return {
        "messages": [{"role": "user", "content": question.prompt}],
        "max_tokens": tokens,
        "temperature": 0,
        "chat_template_kwargs": {"enable_thinking": False},
        **({"thinking_budget_tokens": THINKING_BUDGET} if tokens >= THINKING_ANSWER else {}),
        **({"model": model} if model else {}),
        # Log-probabilities show NaN logits outright, but cost speed.
        **({"logprobs": True, "top_logprobs": 1} if question.expected else {}),
    }


def ask(
    api: Api, question: Question, tokens: int, timeout: float, model: str = "", **options: str
) -> Answer:
    body = request_body(question, tokens, model) | options
    return read_answer(question, api.request(CHAT, timeout, body), tokens)


def read_answer(question: Question, reply: Reply, limit: float = math.inf) -> Answer:
    """Parse a chat reply.

    `limit` is needed because LocalAI before 4.5.6 says `stop` for a cut-off answer.
    """

    def text(*path: str) -> str:
        return reply.text_at("choices", 0, *path)

    is_cut_off = number(reply.get("usage", "completion_tokens")) >= limit
    scored = items(reply.get("choices", 0, "logprobs", "content"))
    scores = [token.get("logprob", 0) for token in scored]
    return Answer(
        question,
        reply,
        content=text("message", "content"),
        reasoning=text("message", "reasoning_content") or text("message", "reasoning"),
        finish="length" if is_cut_off else text("finish_reason"),
        nan=any(score is None or score != score for score in scores),  # JSON writes NaN as null
        tokens=int(number(reply.get("timings", "predicted_n"))),
        speed=speed_in(reply.get("timings")),
    )
