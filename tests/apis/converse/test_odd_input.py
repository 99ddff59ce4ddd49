"""Any bytes are read or refused by name, and no value of the wrong type stops a rewrite or a stream."""

import json

from tests.apis.converse.scenes import PICTURE, USAGE, block_events, guarded, point
from tests.faults.fuzzing import check_body, check_stream, variants
from tests.support.shapes import assistant, user
from tierwise_core.apis import APIS
from tierwise_core.apis.body import Body
from tierwise_core.common import sse
from tierwise_core.common.profiles import Profile
from tierwise_core.common.transcript import Call, Media, Result, Text

API = APIS["converse"]
CALL = {"toolUseId": "t1", "name": "context_read"}
CITATION = {"location": {"documentPage": {"documentIndex": 0}}}


def edit_every_way(raw):
    items = API.items(raw)
    API.citations.renumbered(items[0], lambda kind, number: None)
    API.edit(items, [(part, "{}") for part in API.parts(items) if isinstance(part, Call | Media | Result | Text)])
    API.append(items, "A note.")
    API.mark(items, "cache_control", {})
    API.pack(API.plainest(API.drop_thinking(items, Profile()), {"t1"}))


def test_a_body_is_read_and_can_be_edited_or_is_refused():
    thought = {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "s"}}}
    passage = {"citationsContent": {"content": [{"text": "So."}], "citations": [CITATION]}}
    result = {"toolUseId": "t1", "status": "error", "content": [{"json": {"a": 1}}, {"text": "b"}, PICTURE]}
    messages = [
        user(guarded("Hello."), {"document": {"source": {"text": "A deed."}}}, point(ttl="1h")),
        assistant(thought, passage, {"toolUse": CALL | {"input": {"id": "m1"}}}),
        user({"toolResult": result}),
    ]
    tools = {"tools": [API.tool("run", "Runs.", {}), point()], "toolChoice": {"any": {}}}
    sample = {"system": [{"text": "Be brief."}], "toolConfig": tools, "inferenceConfig": {"maxTokens": 9}}
    taken = [
        raw
        for raw in variants(json.dumps(sample | {"messages": messages}).encode(), 500)
        if check_body("converse", raw)
    ]
    assert 100 < len(taken) < 450
    for raw in taken:
        body = Body(API, raw)
        body.with_history(body.messages, {}, [b"{}"])
        for message in body.messages:
            edit_every_way(message)


def test_no_bytes_break_a_stream():
    events = [
        ("messageStart", {"role": "assistant"}),
        *block_events(0, {"reasoningContent": {"text": "Hm."}}, {"reasoningContent": {"redactedContent": "YQ=="}}),
        *block_events(1, {"text": "So."}, {"citation": CITATION}),
        *block_events(2, {"toolUse": {"input": "{}"}}, start={"toolUse": CALL}),
        *block_events(3, {"toolResult": [{"text": "Found."}]}, start={"toolResult": {"toolUseId": "s1"}}),
        *block_events(4, {"image": {"source": {"bytes": "YQ=="}}}, start={"image": {"format": "png"}}),
        ("messageStop", {"stopReason": "tool_use"}),
        ("metadata", {"usage": USAGE}),
    ]
    for raw in variants(b"".join(sse.named_event(name, data) for name, data in events), 200):
        check_stream("converse", raw)
