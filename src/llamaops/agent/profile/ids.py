"""The ids under which /v1/models lists a profile's models. Some clients accept no other name. Pure."""

from collections.abc import Mapping

from . import members

LAST = "~"  # a router lists its models in the order of their ids, and this sorts after any name


def with_model_name(values: Mapping[str, str], model_name: str) -> dict[str, str]:
    """Return a profile's values, with its chat model listed first and under this id."""
    kinds = {name: kind_of(member) for name, member in members.of(values).items()}
    if not kinds:
        return {**values, "ALIAS": model_name} if kind_of(values) == "chat" else {**values}
    if not (chat := next((name for name, kind in kinds.items() if kind == "chat"), None)):
        return {**values}
    moved = {name: LAST + it for name, it in of_members(values).items() if it <= model_name}
    moved[chat] = model_name
    each = [{"ROUTER_ID": moved[name]} if name in moved else {} for name in kinds]
    return {**values, **members.embedded(each)}


def has_chat_model_first(values: Mapping[str, str]) -> bool:
    """Return whether a router's ids come from `with_model_name`."""
    return any("ROUTER_ID" in member for member in members.of(values).values())


def of_members(values: Mapping[str, str]) -> dict[str, str]:
    """Return the id of each of a router's models, by its profile's name."""
    each = members.of(values).items()
    return {name: it.get("ROUTER_ID") or it.get("MODEL_ID") or name for name, it in each}


def listed(values: Mapping[str, str]) -> dict[str, str]:
    """Return the kind of model behind each id. One model shows the first alias in the alphabet."""
    if models := members.of(values):
        return {of_members(values)[name]: kind_of(member) for name, member in models.items()}
    return {min(members.aliases(values), default=values.get("MODEL", "")): kind_of(values)}


def losses(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """Say what clients will miss in /v1/models after a change."""
    old, new = listed(before), listed(after)
    kinds = dict.fromkeys(kind for kind in old.values() if kind not in new.values())
    lines = [f"clients lose the {kind} model, and there is no other of that kind" for kind in kinds]
    if gone := [name for name, kind in old.items() if new.get(name) != kind and kind not in kinds]:
        lines.append(
            f"clients lose the id {', '.join(gone)}: /v1/models will list {', '.join(sorted(new))}"
        )
    return lines


def kind_of(values: Mapping[str, str]) -> str:
    return values.get("KIND") or "chat"
