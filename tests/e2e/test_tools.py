"""A real model that calls tools, through an upgrade that keeps them and changes that break them."""

import anthropic
import pytest

from lab import control, layout
from tests.e2e.harness import URL

TOOLS = f"MODEL={layout.TOOLS_MODEL}"


@pytest.fixture(scope="module")
def serving(lab):
    control.reset()
    control.add_image("b8646")
    lab.inv.node |= {"llama_image": "llama-lab:b8646", "llama_stall_seconds": 300}
    lab.inv.profile("small", TOOLS)
    assert "tools" in lab.inv("deploy").out.partition("passes ")[2]
    return lab


def test_an_upgrade_from_8646_to_9222_is_kept(serving):
    checks = serving.inv.json("upgrade", "--image", "llama-lab:b9222")["checks"]
    assert [it["name"] for it in checks if it["result"] != "passed"] == ["image"]


def test_anthropics_client_gets_a_streamed_tool_call(serving):
    city = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    with anthropic.Anthropic(base_url=URL, api_key="none").messages.stream(
        model="assistant",
        max_tokens=100,
        tools=[
            {"name": "get_weather", "description": "Get a city's weather.", "input_schema": city}
        ],
        messages=[{"role": "user", "content": "What is the weather in Paris?"}],
        extra_body={"temperature": 0},
    ) as stream:
        message = stream.get_final_message()
    calls = [(it.name, it.input) for it in message.content if it.type == "tool_use"]
    assert (message.stop_reason, calls) == ("tool_use", [("get_weather", {"city": "Paris"})])


def test_a_build_whose_calls_come_as_text_is_refused(serving):
    control.add_image("broken-tools")
    refused = serving.inv("upgrade", "--image", "llama-lab:broken-tools", code=3).err
    assert "no longer passes the check tools: the call came as text: '<tool_call>" in refused


def test_an_edit_that_gives_tool_calls_a_500_is_refused(serving):
    serving.inv.profile("small", f"{TOOLS}\nJINJA_FLAG=--no-jinja")
    refused = serving.inv("deploy", code=3).err
    assert "tools: it got HTTP 500, 'tools param requires --jinja" in refused
