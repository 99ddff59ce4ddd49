"""Bodies and streams with random changes, none of which may raise an error of the wrong kind."""

import json

from tests.apis.gemini.scenes import SIGNED, call, chunk, streamed
from tests.faults.fuzzing import check_body, check_stream, variants
from tierwise_core.apis import APIS
from tierwise_core.apis.body import Body
from tierwise_core.common.exact_json import loads
from tierwise_core.common.profiles import Profile
from tierwise_core.common.transcript import Call, Media, Outcome, Result

GEMINI = APIS["gemini"]
PICTURE = {"inline_data": {"mime_type": "image/png", "data": "iVBORw0KGg", "display_name": "a"}}
RESULT = {"functionResponse": {"name": "run", "response": {"a": {"$ref": "a"}}, "parts": [PICTURE]}}
BODY = {
    "tools": [{"googleSearch": {}}, {"functionDeclarations": [{"name": "run"}]}],
    "toolConfig": {"functionCallingConfig": {"mode": "ANY"}},
    "generationConfig": {"maxOutputTokens": 9},
    "systemInstruction": {"parts": [{"text": "Be brief."}]},
    "contents": [
        {"parts": [{"text": "café"}, PICTURE]},
        {"role": "model", "parts": [{"text": "Hm", "thought": True}]},
        {"role": "model", "parts": [call("run", n=1) | SIGNED, call("run")]},
        {"role": "user", "parts": [RESULT, {"functionResponse": {"name": "run", "response": {"output": "ok"}}}]},
    ],
}
PIECE = {"partialArgs": [{"jsonPath": "$.a[0]", "stringValue": "x"}], "willContinue": True}
STREAM = streamed(
    chunk({"text": "Hi"}, groundingMetadata={"groundingSupports": [{"segment": {}}]}),
    chunk(call("context_read", id="m3") | SIGNED),
    *(chunk({"functionCall": piece}) for piece in ({"name": "run", "willContinue": True}, PIECE, {})),
    chunk({"text": ""}, finish="STOP"),
).body.replace(b"\r", b"")


def edit_everything(body):
    answer = GEMINI.say("assistant", "", Profile())
    for raw in body.messages:
        items = GEMINI.items(raw)
        parts = list(GEMINI.parts_after(answer, items))
        edits = [(part, "{}" if isinstance(part, Call) else "cut") for part in parts]
        GEMINI.edit(items, [edit for edit in edits if isinstance(edit[0], Call | Result | Media)])
        if GEMINI.role(items) == "assistant":
            answer = GEMINI.drop_thinking(items, Profile(bound_thinking=True))
        else:
            ours = GEMINI.results(answer, [(each.id, Outcome("ours")) for each in GEMINI.calls(answer)[:1]])
            GEMINI.join_results(answer, ours, items)
        assert loads(GEMINI.pack(items))
    assert loads(body.with_history(body.messages, GEMINI.no_calls(body.value), [b"{}"]))


def test_a_body_is_read_and_edited_or_refused():
    taken = [raw for raw in variants(json.dumps(BODY).encode(), 600) if check_body("gemini", raw)]
    assert len(taken) > 200
    for raw in taken:
        edit_everything(Body(GEMINI, raw))


def test_no_bytes_break_a_stream():
    for raw in variants(STREAM, 200):
        check_stream("gemini", raw)
