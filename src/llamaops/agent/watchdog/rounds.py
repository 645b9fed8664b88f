"""Checking a server's models in turn, so that a probe in one model's queue holds up no other."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial

from .. import clock

TURN = 10  # seconds that a model is checked alone, since two probes slow each other
LONGEST_PASS = 1800  # seconds, after which a pass starts no more checks


def check_each(names: list[str], check: Callable[[str], None], interval: float) -> None:
    """Check each model. While one check lasts, repeat the others at each interval."""
    checks: dict[str, Future[None]] = {}
    with ThreadPoolExecutor(len(names)) as pool:
        for _ in clock.polling(LONGEST_PASS, 0):
            next_round = clock.monotonic() + interval
            for name in (it for it in names if it not in checks or checks[it].done()):
                if name in checks:
                    checks[name].result()  # to raise its error
                checks[name] = pool.submit(partial(check, name))
                wait([checks[name]], TURN)
            if not wait(checks.values(), max(next_round - clock.monotonic(), 0)).not_done:
                break
    for finished in checks.values():
        finished.result()
