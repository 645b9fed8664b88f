"""The lines of llama-server's log that are known to hold no client's text. Pure.

Even at the default verbosity it logs a request that it cannot parse, so any other line is left out.
"""

import re
from collections.abc import Iterable
from itertools import groupby

# A router's port for the model, the time, and the level.
_PREFIX = re.compile(r"(?:\[ *\d+\] )?(?:\d+\.\d\d\.\d{3}\.\d{3} [A-Z] )?")
_BEGINNINGS = (
    # The libraries, as they find the cards and load a model.
    r"ggml_\w+:|gguf_\w+:|load_(backend|tensors|hparams):|print_info:|alloc_tensor_range:",
    r"llama_(model|context|kv_cache|memory|init|params_fit|adapter)\w*:|(graph|sched)_reserve:",
    r"common_(init|download|fit|params_fit|memory|speculative_init)\w*:|(clip|mtmd)_(init|model)\w*:",
    r"build: \d+ \(|(build_info|log_info|device_info|system_info):",
    r" +(- \w+ *|Device \d+): .*(MiB free|compute capability)",
    r"warning: (failed to m|no usable GPU|one possible reason)",
    # The server, as it starts and ends.
    r"(srv|slot) +(main|init|start|load_model|llama_server|handle_sleep|unload):",
    r"srv +server_(run_[ir]|on_li): (model loaded|listening on|exiting due|starting server)",
    r"main: (loading model|model loaded|server is listening|exiting due)",
    r"srv +load: spawning server|srv +operator\(\): (cleaning up|instance name=)",
    # Why it ended.
    r"error while handling (argument|environment variable) |error: (invalid|unknown) argument: -\S+$",
    r"\S+: error while loading shared libraries",
    r"\w+ error: (out of memory|an illegal|unspecified launch|no kernel image|unknown error)[a-z ]*$",
    r"/\S+\.(c|cu|cuh|cpp|h):\d+: (GGML_ASSERT|fatal error|\w+ error$)",
    r"terminate called after throwing an instance of '[\w:]+'$| *what\(\): +(vk::|std::bad_alloc)",
    # A request's progress, in numbers.
    r"slot +\w+: id +\d+ \| task -?\d+ \| *($|selected slot|(stop )?processing|new prompt|prompt "
    r"(processing|done|eval time)|n_(decoded|gen) = [\d ]+, tg = |forcing full|"
    r"(created|restored|erased) \w* ?context check)",
    r"(slot [^|]*\|[^|]*\|)? *(prompt eval|eval|total) time = [\d .,/()]+ms",
    r"srv +\w+: (all slots are idle|cancel task|prompt cache update|Compute error|Invalid input batch)",
    r"srv +send_error: task id = \d+, error: (Compute error|Invalid input batch|Context size has)",
    r"decode: failed to find a memory slot|llama_decode: failed to decode",
)
_SAFE = re.compile("|".join(f"(?:{beginning})" for beginning in _BEGINNINGS))


def is_safe(line: str) -> bool:
    prefix = _PREFIX.match(line)
    return bool(_SAFE.match(line, prefix.end() if prefix else 0))


def shown(lines: Iterable[str]) -> tuple[str, ...]:
    """Return the safe lines, with a count in the place of the others."""
    found: list[str] = []
    for keeps, group in groupby(filter(str.strip, lines), is_safe):
        run = list(group)
        found += run if keeps else [f"({len(run)} left out, which could hold a client's text)"]
    return tuple(found)
