"""A digest of each value that a deploy gives a node. See `agent/state/deployers.py`."""

import json

from llamaops.agent import wire
from llamaops.agent.profile import dotenv
from llamaops.agent.profile.command import DERIVED
from llamaops.agent.profile.keys import KEYS
from llamaops.agent.resources.converge import Plan
from llamaops.agent.resources.files import File
from llamaops.agent.state import settings, store
from llamaops.agent.state.change import DesiredStack
from llamaops.agent.state.deployers import Deployment
from llamaops.config import for_agent
from llamaops.config.inventory import Host

API_KEY = "the API key"


def of_deploy(
    node: Host, plan: Plan, kept: settings.Secrets, desired: DesiredStack | None
) -> Deployment:
    values: dict[str, object] = {
        API_KEY: kept.api_key,
        "the webhook": kept.webhook,
        "the heartbeat": kept.heartbeat,
    }
    on_the_node = wire.encode(for_agent.node_settings(node))
    values |= {f"the setting {name}": value for name, value in on_the_node.items()}
    files = (step.resource for step in plan.steps if isinstance(step.resource, File))
    listed_apart = (
        str(settings.SETTINGS),
        str(settings.AGENT),
        f"{node.settings.llama_dir}/configs/",
    )
    values |= {
        file.path: file.content
        for file in files
        if file.show != "secret" and not file.path.startswith(listed_apart)
    }
    if desired:
        values["the Compose template"] = desired.template
        values["your own checks"] = desired.own_checks.digest
        for name, env in desired.profiles.items():
            given = dotenv.values(env)
            values |= {f"{key} of {name}": given.pop(key, None) for key in KEYS}
            values[f"a variable of {name}"] = {k: v for k, v in given.items() if k not in DERIVED}
    digests = {name: store.digest(json.dumps(value)) for name, value in values.items()}
    return Deployment(for_agent.operator_name(), str(node.folder.inventory.resolve()), digests)
