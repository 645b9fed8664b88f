"""Ten minutes of mixed real traffic under the watchdog, which must neither restart nor alert."""

import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from benchmarks.harness import chat, deploy_afresh, inv, watchdog_entries

SECONDS, CLIENTS = 600, 3
ESSAY = "Write a very long essay on the history of bread."


def client(seed: int, deadline: float) -> Counter[str]:
    dice, tally = random.Random(seed), Counter[str]()
    while time.monotonic() < deadline:
        numbers = " ".join(str(dice.randrange(10)) for _ in range(dice.randrange(300, 1200)))
        kind, prompt, tokens, timeout = dice.choice(
            [
                ("short", "What is the capital of Italy?", 24, 300),
                ("long prompt", f"{numbers}\nWhich number came first?", 24, 300),
                ("long answer", ESSAY, 600, 300),
                ("cut at its limit", ESSAY, 48, 300),
                ("abandoned", ESSAY, 600, 1),
            ]
        )
        answered = chat(prompt, tokens, timeout) is not None
        tally[kind if answered or kind == "abandoned" else "FAILED"] += 1
        time.sleep(dice.choice([0, 0, 2, 10, 40]))
    return tally


def main() -> None:
    deploy_afresh()
    inv("switch-profile", "lab-large")
    deadline = time.monotonic() + SECONDS
    with ThreadPoolExecutor(CLIENTS) as pool:
        tally = sum(pool.map(client, range(CLIENTS), [deadline] * CLIENTS), Counter[str]())
    entries = watchdog_entries()
    restarts = sum(entry["action"] != "incident" for entry in entries)
    print(f"{tally.total()} requests: {dict(tally)}")
    incidents = [entry["reason"] for entry in entries if entry["action"] == "incident"]
    print(f"{restarts} restarts; incidents: {incidents}")
    sys.exit(bool(entries or tally["FAILED"]))


if __name__ == "__main__":
    main()
