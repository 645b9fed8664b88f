"""The agent's end of the SSH channel. Each request, event and reply is one line of JSON."""

import importlib
import json
import sys
import threading

from . import clock, progress, wire
from .errors import as_failure

HEARTBEAT = 5  # seconds; silence then means a dead link, and not a slow step
_sending = threading.Lock()


def serve() -> None:
    progress.listen(lambda event: _send({"event": wire.encode(event)}))
    threading.Thread(target=_beat, daemon=True).start()
    for line in sys.stdin.buffer:
        request = json.loads(line)
        if modules := request.get("preload"):  # while the operator's side is still rendering
            for name in modules:
                importlib.import_module(name)
            continue
        try:
            function = getattr(importlib.import_module(request["module"]), request["function"])
            hints = wire.type_hints(function)
            given = request["arguments"].items()
            result = function(**{name: wire.decode_as(hints[name], data) for name, data in given})
            _send({"result": wire.encode(result)})
        except Exception as error:
            failure = as_failure(error)
            _send({"code": failure.code, "problems": wire.encode(failure.problems)})
    _sending.acquire()  # so that no heartbeat is half written as Python ends


def _beat() -> None:
    while True:
        clock.sleep(HEARTBEAT)
        _send({})


def _send(message: dict[str, object]) -> None:
    with _sending:
        try:
            print(json.dumps(message), flush=True)
        except BrokenPipeError:
            progress.abandoned.set()  # a step that changes something still finishes
