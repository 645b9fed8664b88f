"""The record of what a node serves, which `sync --pull` writes. A node that is lost gets it back."""

import re
from pathlib import Path

from llamaops.agent.errors import refusal
from llamaops.agent.state.change import DesiredStack
from llamaops.agent.state.releases import NUMBERED_RELEASE, Image, Served
from llamaops.config import sources, yamlfile
from llamaops.config.inventory import Host
from llamaops.config.values import IMAGE_FORM, REF_FORM

FORMS = {
    "profile": ".+",
    "gpu": r"\w+",
    "image": IMAGE_FORM,
    "ref": REF_FORM,
    "commit": "[0-9a-f]{40}",
}
_FIXED_BUILD = re.compile(
    rf"(.*[:-])?(b\d+|{NUMBERED_RELEASE})"
)  # a name or a ref that never moves


def path(node: Host) -> Path:
    """Return the record's place. Each inventory in a folder has its own."""
    folder, file = node.folder.inventory, node.folder.file
    main = folder / "served" / f"{node.name}.yml"
    if file in ("", sources.MAIN_FILE):
        return main
    own = folder / "served" / file / main.name
    # Version 0.1 kept every record in the main place. One that can be no other's stays there.
    stays = main.is_file() and not own.exists()
    return main if stays and not sources.others_naming(folder / file, node.name) else own


def read(node: Host) -> tuple[str, Image | None]:
    """Return the recorded profile and image. An image for another kind of card is left out."""
    if not path(node).is_file():
        return "", None
    written = yamlfile.load(path(node))
    given = {key: written.spellings.get(key, str(value)) for key, value in written.items()}
    for key, value in given.items():
        if not re.fullmatch(FORMS.get(key, "(?!)"), value):
            hint = "Delete this file, and run sync --pull."
            raise refusal(written.where(key), f"{key}: {value} does not belong here", hint)
    image = Image(given.get("image", ""), given.get("ref", ""), given.get("commit", ""))
    suits = given.get("gpu") == node.settings.llama_gpu and bool(image.name) != bool(image.ref)
    return given.get("profile", ""), image if suits else None


def text(node: Host, served: Served) -> str:
    from llamaops.config.scaffold import as_yaml

    image = served.image
    values = {"profile": served.profile, "gpu": node.settings.llama_gpu, "image": image.name}
    values |= {"ref": image.ref, "commit": image.commit}
    return (
        f"# Written by sync --pull. If {node.name} is lost, its next first deploy uses these\n"
        "# in place of llama_profile, llama_ref and llama_image.\n"
    ) + as_yaml({key: value for key, value in values.items() if value})


def difference(desired: DesiredStack, served: Served) -> str:
    """Say what a first deploy from this folder would serve, unless the node serves just that."""
    first, image = desired.first_image, served.image
    names = (first.name, first.ref) == (image.name.partition("@")[0], image.ref)
    is_fixed = _FIXED_BUILD.fullmatch(first.name or first.ref) or first.ref == image.commit != ""
    if desired.first_profile == served.profile and (first == image or (names and is_fixed)):
        return ""
    latest = "the latest " if names and not is_fixed and not first.commit else ""
    return f"a rebuilt node would serve {desired.first_profile} on {latest}{first}"
