"""Converse's blocks, replies that the simulator's model wouldn't write, and botocore as the judge of shapes."""

import copy
import functools
import json

import botocore.session
from botocore.validate import validate_parameters

from tests.support import prose
from tests.support.shapes import PIXEL, objects
from tierwise.simulator import Raw
from tierwise.simulator.envelopes.bedrock import EVENT_STREAM, frame

BUDGET = 4000
BOUND = "us.anthropic.claude-opus-5-5"
LLAMA = "us.meta.llama4-maverick-17b-instruct-v1:0"
PICTURE = {"image": {"format": "png", "source": {"bytes": PIXEL}}}
USAGE = {"inputTokens": 5, "outputTokens": 2, "totalTokens": 7}


@functools.cache
def _request_shape():
    return botocore.session.Session().get_service_model("bedrock-runtime").operation_model("ConverseStream").input_shape


def assert_in_bedrocks_shape(request):
    if "/converse" in request.path:
        validate_parameters(request.body | {"modelId": "any"}, _request_shape())


def point(**fields):
    return {"cachePoint": {"type": "default", **fields}}


def guarded(words):
    return {"guardContent": {"text": {"text": words}}}


def document(number):
    source = {"text": prose(number, 400)}
    return {"document": {"name": f"Deed {number}", "format": "txt", "source": source, "citations": {"enabled": True}}}


def of_kind(value, kind):
    return [found[kind] for found in objects(value) if kind in found and len(found) == 1]


def results(request):
    """The text of each result in a request."""
    found = of_kind(request.body["messages"], "toolResult")
    return ["".join(of_kind(result["content"], "text")) for result in found]


def tool_names(request):
    return [tool["name"] for tool in of_kind(request.body.get("toolConfig"), "toolSpec")]


def change_each_request(agent, change):
    """The client changes a fresh copy of its history for each request, as it does to move a cache point."""
    usual = agent.body

    def body():
        changed = copy.deepcopy(usual())
        change(changed)
        return changed

    agent.body = body


def whole(*blocks, stop="end_turn", **fields):
    message = {"role": "assistant", "content": list(blocks)}
    reply = {"output": {"message": message}, "stopReason": stop, "usage": USAGE} | fields
    return Raw(200, json.dumps(reply).encode())


def streamed(*events, stop="end_turn"):
    """Each event is a name and its data."""
    ending = [("messageStop", {"stopReason": stop}), ("metadata", {"usage": USAGE})]
    frames = [frame(name, data) for name, data in [("messageStart", {"role": "assistant"}), *events, *ending]]
    return Raw(200, b"".join(frames), {"content-type": EVENT_STREAM})


def block_events(index, *deltas, start=None):
    place = {"contentBlockIndex": index}
    opening = [("contentBlockStart", place | {"start": start})] if start else []
    return [*opening, *(("contentBlockDelta", place | {"delta": each}) for each in deltas), ("contentBlockStop", place)]
