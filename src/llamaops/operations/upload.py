"""Sending a profile's local files to the node, before the change that needs them."""

import base64
import posixpath
from collections.abc import Iterable
from functools import partial

from llamaops.agent.errors import Failure
from llamaops.agent.models import upload as node_side
from llamaops.agent.progress import Reminder, size
from llamaops.config import profiles
from llamaops.config.files import shown
from llamaops.config.inventory import Host
from llamaops.config.uploads import Upload
from llamaops.operations.run import Run

CHUNK = 2**22  # bytes in one call


def send(run: Run, node: Host, uploads: Iterable[Upload]) -> None:
    agent, models = run.on(node), node.settings.llama_models_dir
    for upload in uploads:
        length = upload.source.stat().st_size
        if (offset := agent.call(node_side.begin, models, upload.path, length)) is None:
            continue
        resumed = f", from {size(offset)}" if offset else ""
        run.say(node, "sending", f"{shown(upload.source)} ({size(length)}{resumed})")
        remind = Reminder("sending", every=5, to=partial(run.operator.tell, node.name))
        with upload.source.open("rb") as file:
            file.seek(offset)
            while chunk := file.read(CHUNK):
                encoded = base64.b64encode(chunk).decode()
                agent.call(node_side.append, models, upload.path, offset, encoded)
                offset += len(chunk)
                remind(f"{size(offset)} of {size(length)}", offset / length)
        agent.call(node_side.finish, models, upload.path, upload.sha256)


def send_damaged_again(run: Run, node: Host, failure: Failure) -> bool:
    """Send the files that a failure names as damaged. Return whether there was one."""
    usable, _ = profiles.readable(node.folder)
    said = " ".join(map(str, failure.problems))
    every = (upload for profile in usable.values() for upload in profile.uploads)
    uploads = {upload.path: upload for upload in every if posixpath.dirname(upload.path) in said}
    models = node.settings.llama_models_dir
    damaged = run.on(node).call(node_side.damaged, models, list(uploads)) if uploads else []
    send(run, node, (uploads[path] for path in damaged))
    return bool(damaged)
