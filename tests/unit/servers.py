"""Replies of a chat server, for the `serve` fixture."""

import json

from llamaops.agent.probe.questions import CAPITALS


def completion(content="", reasoning="", finish="stop"):
    message = {"content": content, "reasoning_content": reasoning}
    return json.dumps({"choices": [{"message": message, "finish_reason": finish}]}).encode()


def capital(request):
    return next(
        city for land, city in CAPITALS.items() if land in request["messages"][0]["content"]
    )
