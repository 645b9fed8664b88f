"""The check `tools`: a call, a streamed call, and a tool's result that is sent back."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps

from ..bench.text import filler
from ..probe.answers import repeating_tail
from ..system.reply import Reply, excerpt, part_of
from .client import Client, Turn, user
from .outcomes import Absent, Failed, NotPassed, Skipped, Slipped
from .replies import Message

CALL_TOKENS = 96
WEATHER = "get_weather"
CALL_ID = "a1B2c3D4e"  # Mistral's templates take only nine letters and digits
TEMPERATURES = ("23", "17", "31", "12")


def _tool(name: str, description: str, parameter: str) -> dict[str, object]:
    properties = {parameter: {"type": "string"}}
    parameters = {"type": "object", "properties": properties, "required": [parameter]}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


# Coding agents describe their tools at length, and some builds fail only for such a tool.
TOOLS = [
    _tool(
        "search_chronicle", f"Search a village's chronicle. It begins: {filler(1, 2200)}", "words"
    ),
    _tool(WEATHER, "Get the current weather in a city.", "city"),
]


def _if_offered(check: Callable[[Client], str]) -> Callable[[Client], str]:
    @wraps(check)
    def guarded(client: Client) -> str:
        if client.offers("chat_template_caps", "supports_tool_calls") is False:
            raise Absent("its chat template has no tool calls")
        return check(client)

    return guarded


@_if_offered
def call(client: Client) -> str:
    _require_call(client, _ask(client, tool_choice="required"))
    return "it calls a tool"


@_if_offered
def streamed_call(client: Client) -> str:
    """Clients let the model choose, which uses another grammar. A choice of prose is no fault."""
    with _told_as("in a stream"):
        message = _ask(client, stream=True)
        if not message.calls and not _is_call_as_text(message):
            message.require_text()
            message = _ask(client, stream=True, tool_choice="required")
        _require_call(client, message)
    return "also in a stream"


@_if_offered
def call_after_thinking(client: Client) -> str:
    """It gets the thinking time that the plain question has left, so the checks stay short."""
    left = client.thinking_tokens - (client.thought or 0)
    if client.thought == 0:
        raise Skipped("it does not think")
    if left < (client.thought or 0):
        raise Skipped("it thinks for too long to be asked for a call with thinking on")
    with _told_as("with thinking on"):
        message = client.think(
            [_question(client)], CALL_TOKENS // 2 + left, tools=TOOLS, stream=True
        )
        if not message.calls and not _is_call_as_text(message):
            message.require_text()
            raise Skipped("it chose not to call a tool")
        _require_call(client, message)
    return "also with thinking on"


@_if_offered
def result(client: Client) -> str:
    temperature = client.choose(TEMPERATURES)
    function = {"name": WEATHER, "arguments": json.dumps({"city": client.capital})}
    made = {"id": CALL_ID, "type": "function", "function": function}
    turns = [
        _question(client),
        {"role": "assistant", "content": None, "tool_calls": [made]},
        {"role": "tool", "tool_call_id": CALL_ID, "content": f'{{"celsius": {temperature}}}'},
    ]
    with _told_as("after a tool's result"):
        message = client.chat(turns, tools=TOOLS)
        if message.calls:
            raise Skipped("it chose to call a tool again")
        message.require(temperature)
    return "it uses the tool's result"


@contextmanager
def _told_as(situation: str) -> Iterator[None]:
    try:
        yield
    except NotPassed as outcome:
        raise type(outcome)(f"{situation}, {outcome}") from None


def _question(client: Client) -> Turn:
    return user(f"What is the current weather in {client.capital}?")


def _ask(client: Client, **fields: object) -> Message:
    return client.chat([_question(client)], CALL_TOKENS, tools=TOOLS, **fields)


def _is_call_as_text(message: Message) -> bool:
    has_markup = any(mark in message.content for mark in "{<=")
    return not message.calls and WEATHER in message.content and has_markup


def _require_call(client: Client, message: Message) -> None:
    if _is_call_as_text(message):
        raise Failed(f"the call came as text: {excerpt(message.content)}")
    if not message.calls:
        message.require_text()
    elif unit := repeating_tail(str(message.calls[0].arguments)):
        raise Failed(f"the arguments end in {unit!r} over and over")
    if message.is_cut_off and not message.calls[1:]:
        raise Skipped("it ran out of tokens before the call was whole")
    if not message.calls:
        raise Failed(f"a call was required, and it answered {excerpt(message.content)}")
    first = message.calls[0]
    arguments = Reply(200, first.arguments).get() if isinstance(first.arguments, str) else None
    if not isinstance(arguments, dict):
        raise Failed(f"the arguments are not JSON in a string: {excerpt(str(first.arguments))}")
    if not first.id or message.finish not in ("tool_calls", "length"):
        raise Failed(f"the call has the ID {first.id!r}, and the finish reason {message.finish!r}")
    if (
        first.name != WEATHER
        or client.capital.lower() not in str(part_of(arguments, "city")).lower()
    ):
        made = excerpt(f"{first.name}({first.arguments})")
        raise Slipped(f"expected {WEATHER} for {client.capital}, and got {made}")
