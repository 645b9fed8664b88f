"""Reading the values of flags. Invoke's own conversion would end in a traceback."""

import re

from llamaops.agent.errors import refusal


def whole_number(flag: str, text: str, low: int = 0, high: int = 10**9 - 1) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10 and low <= int(text) <= high):
        bounds = f" from {low}" * (low > 0) + f" to {high}" * (high < 10**9 - 1)
        raise refusal(flag, f"cannot be {text or 'empty'}", f"Give a whole number{bounds}.")
    return int(text)


def number(flag: str, text: str, of: str) -> float:
    if not re.fullmatch(r"[0-9]{0,6}\.?[0-9]{1,6}", text) or not float(text):
        raise refusal(flag, f"cannot be {text or 'empty'}", f"Give a number of {of} above 0.")
    return float(text)


def share(flag: str, text: str) -> float:
    given = re.fullmatch(r"([0-9]{1,2}(?:\.[0-9]+)?) ?%?", text)
    if not given:
        raise refusal(
            flag, f"cannot be {text or 'empty'}", "Give a percentage under 100, such as 10."
        )
    return float(given[1]) / 100


def tokens(flag: str, text: str) -> int:
    given = re.fullmatch(r"([0-9]{1,7}) ?(k?)", text.strip().lower())
    if not given or not 16 <= (count := int(given[1]) * (1024 if given[2] else 1)) <= 2**22:
        raise refusal(
            flag,
            f"cannot be {text or 'empty'}",
            "Give a number of tokens from 16, such as 512 or 32K.",
        )
    return count


def size(flag: str, text: str) -> int:
    """In bytes."""
    given = re.fullmatch(r"([0-9]{1,7}(?:\.[0-9]+)?) ?(?:([mg])(?:i?b)?)?", text.lower())
    if not given or (count := float(given[1]) * 2 ** (30 if given[2] == "g" else 20)) < 2**26:
        raise refusal(
            flag, f"cannot be {text or 'empty'}", "Give MiB, such as 6144, or a size such as 6G."
        )
    return int(count)


def seconds(flag: str, text: str) -> float:
    units = {"s": 1, "m": 60, "h": 3600, "d": 86400}
    given = re.fullmatch(r"([0-9]{1,7}(?:\.[0-9]+)?) ?([smhd])", text.lower())
    if not given or not 0 < (count := float(given[1]) * units[given[2]]) <= 7 * units["d"]:
        raise refusal(
            flag, f"cannot be {text or 'empty'}", "Give a time such as 45m or 2h, up to 7d."
        )
    return count


def choice(flag: str, text: str, choices: tuple[str, ...]) -> str:
    if (word := text.strip().lower()) not in choices:
        raise refusal(
            flag,
            f"cannot be {text or 'empty'}",
            f"Give {', '.join(choices[:-1])} or {choices[-1]}.",
        )
    return word


def listed(text: str) -> list[str]:
    return list(dict.fromkeys(word.strip() for word in text.split(",")))
