"""The evidence of each incident, saved before a restart destroys it."""

import json
from collections.abc import Callable

from .. import clock
from ..errors import Failure
from ..gpu.kind import Gpu
from ..probe.api_probe import ApiProbe
from ..progress import report
from ..state import disk, store
from ..system.commands import run
from ..system.files import write_text
from ..verdict import Verdict
from .target import Diagnostics

FOLDER = store.STATE / "incidents"
MAX_INCIDENTS = 10
MAX_FILE_CHARACTERS = 2**19  # characters of a file, from its end


def collect(probe: ApiProbe, gpu: Gpu) -> Diagnostics:
    """Collect the files that every kind of probe can give."""
    answers = [
        {
            "question": answer.question.prompt,
            "status": answer.reply.status,
            "reply": answer.reply.text,
        }
        for answer in probe.evidence.answers
    ]
    files = {"answers.json": json.dumps(answers, indent=1)} if answers else {}
    return files | (gpu.report() if probe.evidence.checks_gpu else {})


def numbers_in(reply: str) -> str:
    """Return a JSON reply with only its numbers and switches. A slot's texts are a client's."""

    def without_texts(entry: dict[str, object]) -> dict[str, object]:
        return {key: it for key, it in entry.items() if isinstance(it, int | float | dict)}

    try:
        return json.dumps(json.loads(reply, object_hook=without_texts), indent=1)
    except ValueError:
        return "it gave no JSON"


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
