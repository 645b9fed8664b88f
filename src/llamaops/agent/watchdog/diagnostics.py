"""The evidence of each incident, saved before a restart destroys it."""

import json
from collections.abc import Callable

from .. import clock
from ..errors import Failure
from ..probe.probe import Probe
from ..progress import report
from ..state import disk, store
from ..system.commands import run
from ..system.files import write_text
from ..verdict import Verdict

Diagnostics = dict[str, str]  # file names, and their text

FOLDER = store.STATE / "incidents"
MAX_INCIDENTS = 10
MAX_FILE_CHARACTERS = 2**19  # characters of a file, from its end


def collect(probe: Probe) -> Diagnostics:
    model, evidence = probe.instance, probe.evidence
    answers = [
        {"question": it.question.prompt, "status": it.reply.status, "reply": it.reply.text}
        for it in evidence.answers
    ]
    files = {"answers.json": json.dumps(answers, indent=1)} if answers else {}
    if evidence.checks_gpu:
        files |= model.gpu.report()
    if model.container:
        files["server.log"] = "\n".join(model.container.safe_lines(2000))
    if evidence.service == "ready":
        files |= model.pages()
    return files


def save(verdict: Verdict, collect: Callable[[], Diagnostics]) -> str:
    """Save the evidence, and return its folder.

    A failure returns an empty string, so healing goes on.
    """
    try:
        earlier = sorted(FOLDER.glob("[0-9]" * 6 + "-*"))
        for old in earlier[: 1 - MAX_INCIDENTS]:
            run("rm", "--recursive", old)
        if disk.free(store.STATE) < 2 * disk.RESERVE_SIZE:
            raise OSError("the disk is nearly full")
        number = int(earlier[-1].name[:6]) + 1 if earlier else 1
        folder = FOLDER / f"{number:06}-{clock.now().astimezone():%Y%m%dT%H%M%S}-{verdict.name}"
        for name, text in {"verdict.txt": str(verdict), **collect()}.items():
            write_text(folder / name, text[-MAX_FILE_CHARACTERS:] + "\n", 0o600)
    except (OSError, Failure) as error:
        report("note", f"the evidence was not saved: {error}")
        return ""
    return str(folder)
