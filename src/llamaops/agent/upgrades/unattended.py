"""How the node changes its own server with nobody present, and tells the operator."""

from ..release import runner
from ..release.result import ChangeResult
from ..state import settings
from ..state.change import Change, DesiredStack, HubConfig, Request
from ..state.releases import Image
from ..state.settings import NodeSettings
from ..system.files import read_text
from ..watchdog import outbox
from ..watchdog.alerts import Alert
from . import record

WHO = "auto-upgrade"


def change(given: record.Settings, request: Request) -> ChangeResult:
    nothing_new = DesiredStack("", {}, "", Image())
    wanted = Change(request, WHO, nothing_new, HubConfig(given.hub_endpoint), given.recipe)
    return runner.launch(wanted, read_text(settings.AGENT) or "")


def alert(node: NodeSettings, title: str, reason: str, action: str, fix: str = "") -> None:
    outbox.add(node, Alert(node.name, "upgrade", title, reason, action, fix))


def name_of(image: Image) -> str:
    """Name an image so that two of one tag can be told apart."""
    is_plain = image.name and "@" not in image.name
    return f"{image} ({image.tag.partition(':')[2]})" if is_plain else str(image)
