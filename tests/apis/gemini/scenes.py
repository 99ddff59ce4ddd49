"""Gemini's parts, and replies that the simulator's model wouldn't write."""

import json

from tests.support.shapes import objects
from tierwise.simulator import Raw
from tierwise.simulator.signatures import gemini_signature

OLDER = "gemini-2.5-pro"  # its calls have no ids
SIGNED = {"thoughtSignature": gemini_signature(0, place=0)}
USAGE = {"promptTokenCount": 5, "candidatesTokenCount": 2, "totalTokenCount": 7}


def all_of(value, key):
    return [found[key] for found in objects(value) if key in found]


def results(request):
    """The response in each of a request's results."""
    return [result["response"] for result in all_of(request.body, "functionResponse")]


def function_names(request):
    return [function["name"] for listed in all_of(request.body, "functionDeclarations") for function in listed]


def call(name, **arguments):
    return {"functionCall": {"name": name, "args": arguments}}


def chunk(*parts, finish=None, **fields):
    candidate = {"content": {"role": "model", "parts": list(parts)}} | ({"finishReason": finish} if finish else {})
    return {"candidates": [candidate | fields], "usageMetadata": USAGE}


def whole(reply):
    return Raw(200, json.dumps(reply).encode())


def streamed(*chunks):
    events = b"".join(b"data: %b\r\n\r\n" % json.dumps(each).encode() for each in chunks)
    return Raw(200, events, {"content-type": "text/event-stream"})


def change_each_request(agent, change):
    """The client sends its history in a form of its own."""
    usual = agent.body
    agent.body = lambda: change(json.loads(json.dumps(usual())))
