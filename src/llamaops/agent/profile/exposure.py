"""The flags that give a server's callers more than answers. Pure."""

from collections.abc import Iterator, Mapping, Sequence

from ..errors import Unfit

_RUNS_COMMANDS = "lets any caller run commands as root"
_PROXIES = "lets any caller send requests from the node"
NEEDS_A_KEY = {
    **dict.fromkeys(("--tools", "--tools-runtime", "--agent", "-ag"), _RUNS_COMMANDS),
    **dict.fromkeys(("--mcp-servers-config", "--mcp-servers-json"), _RUNS_COMMANDS),
    **dict.fromkeys(("--webui-mcp-proxy", "--ui-mcp-proxy"), _PROXIES),
}
TUNNEL = "--connect"
OFF = ("", "0", "false", "off", "disabled")


def flags_in(args: Sequence[str], variables: Mapping[str, str | None]) -> Iterator[tuple[str, str]]:
    """Yield each flag that is given or is switched on by its variable, and how it was written."""
    for word in args:
        yield word.replace("_", "-"), word  # llama-server reads both spellings
    for name, value in variables.items():
        if name.startswith("LLAMA_ARG_") and (value or "").lower() not in OFF:
            yield "--" + name.removeprefix("LLAMA_ARG_").lower().replace("_", "-"), name


def refuse_if_open(name: str, host: str, flags: Iterator[tuple[str, str]]) -> None:
    """Refuse such flags for a server that has no API key, unless only its own node can reach it."""
    if host == "::1" or host.startswith("127."):
        return
    for flag, written in flags:
        if flag in NEEDS_A_KEY:
            hint = "Set llama_api_key_command and run deploy, or set HOST=127.0.0.1, or remove it."
            raise Unfit(name, f"{written} {NEEDS_A_KEY[flag]}, and the server has no API key", hint)
