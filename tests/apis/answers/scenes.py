"""Answers in shapes that the simulator never gives by itself."""

import json

from tests.support.wires import events
from tierwise.simulator import Raw

USAGE = {"prompt_tokens": 700, "completion_tokens": 9, "total_tokens": 709}


def played(agent, *replies, status=200):
    """Sends the history, and leaves the answer out of it."""
    return agent.post(json.dumps(agent.body()).encode(), *replies, status=status)


def seen(exchange):
    return events(exchange.response.content)


def whole(body, status=200):
    return Raw(status, json.dumps(body, indent=1).encode())


def stream(*data, done=False):
    """The JSON has spaces, which ours has not, so an event that we wrote again would show."""
    text = "".join(f"data: {json.dumps(each)}\n\n" for each in data) + "data: [DONE]\n\n" * done
    return Raw(200, text.encode(), {"content-type": "text/event-stream"})


def chunk(finish=None, beside=None, **delta):
    return {"id": "c-1", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]} | (beside or {})


def chunks(*data):
    return stream(*data, done=True)


def fragment(name=None, arguments="", **fields):
    return fields | {"function": ({"name": name} if name else {}) | {"arguments": arguments}}


def completion(finish="stop", **message):
    choice = {"index": 0, "message": {"role": "assistant"} | message, "finish_reason": finish}
    return whole({"id": "c-2", "choices": [choice], "usage": USAGE})


def deltas(exchange):
    return [choice["delta"] for each in seen(exchange) for choice in each["choices"]]


def message(*blocks, stop="end_turn", **fields):
    usage = {"input_tokens": 700, "output_tokens": 9}
    return {"id": "msg_x", "role": "assistant", "content": list(blocks), "stop_reason": stop, "usage": usage} | fields


def block_events(index, block, *block_deltas):
    yield {"type": "content_block_start", "index": index, "content_block": block}
    for delta in block_deltas:
        yield {"type": "content_block_delta", "index": index, "delta": delta}
    yield {"type": "content_block_stop", "index": index}


def message_stream(*data, stop="end_turn"):
    ending = {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 9}}
    return stream({"type": "message_start", "message": message(stop=None)}, *data, ending, {"type": "message_stop"})


def added(index, item):
    return {"type": "response.output_item.added", "output_index": index, "item": item}


def done(index, item):
    return added(index, item) | {"type": "response.output_item.done"}


def response_stream(*data, output, last="completed", **fields):
    opening = {"type": "response.created", "response": {"id": "resp_x", "output": []}}
    closing = {"type": f"response.{last}", "response": {"id": "resp_x", "output": output, "status": last} | fields}
    return stream(opening, *data, closing)
