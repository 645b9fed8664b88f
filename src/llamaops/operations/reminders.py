"""What a deploy says about settings that do less than their operator may expect."""

import shlex
from collections.abc import Iterator

from llamaops.agent.release.plan import ReleasePlan
from llamaops.agent.state.releases import Image
from llamaops.agent.state.settings import Secrets
from llamaops.config import for_agent
from llamaops.config.files import spelled
from llamaops.config.inventory import Host

Reminder = tuple[str, str]  # what is so, and what to do about it


def for_deploy(node: Host, kept: Secrets, plan: ReleasePlan) -> Iterator[Reminder]:
    given = node.settings
    if given.llama_auto_upgrade and not (kept.webhook or given.watchdog_alert_command):
        text = "llama_auto_upgrade is on with no alert channel, so nobody hears of an upgrade"
        yield text, "Set watchdog_webhook_url or watchdog_alert_command."
    if given.llama_auto_upgrade and plan.image:
        from llamaops.agent.upgrades.newest import advice_for

        yield from filter(None, [advice_for(plan.image)])
    if plan.image and not plan.is_first:
        yield from _another_profile(node, plan.profile)
        yield from _another_build(node, plan.image)


def _another_profile(node: Host, served: str) -> Iterator[Reminder]:
    named = spelled(node.settings.llama_profile.removesuffix(".env"), node.folder.profiles())
    if named != served and not for_agent.is_default(node, "llama_profile"):
        text = f"it serves {served}, and llama_profile is only for a first deploy"
        yield text, f"To serve {named}, run: switch-profile {shlex.quote(named)}"


def _another_build(node: Host, served: Image) -> Iterator[Reminder]:
    given, named = node.settings, for_agent.named_image(node)
    key, flag, value = (
        ("llama_image", "--image", given.llama_image)
        if given.llama_image
        else ("llama_ref", "--ref", given.llama_ref)
    )
    is_served = named.ref == served.ref and named.name in (
        served.name,
        served.name.partition("@")[0],
    )
    if not is_served and (given.llama_image or not for_agent.is_default(node, key)):
        text = f"it serves {served}, and {key} is only for a first deploy"
        yield text, f"To serve {named}, run: upgrade {flag} {shlex.quote(value)}"
