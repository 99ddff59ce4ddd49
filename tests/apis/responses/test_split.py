"""An answer's items are one message, however the client spells them."""

import json

import pytest

from tierwise_core.apis import APIS
from tierwise_core.apis.body import Body

USER = {"type": "message", "role": "user", "content": "Go on."}
ANSWER = [
    {"type": "reasoning", "summary": []},
    {"type": "message", "role": "assistant", "content": "Looking."},
    {"type": "web_search_call", "id": "ws_1"},
    {"type": "function_call", "call_id": "a", "name": "ls", "arguments": "{}"},
    {"type": "custom_tool_call", "call_id": "b", "name": "patch", "input": ""},
]
RESULTS = [
    {"type": "function_call_output", "call_id": "a", "output": json.dumps(ANSWER[0])},
    {"type": "custom_tool_call_output", "call_id": "b", "output": ""},
]


@pytest.mark.parametrize("layout", [{}, {"separators": (",", ":")}, {"sort_keys": True}, {"indent": 1}])
def test_the_layout_of_items_does_not_change_their_messages(layout):
    api = APIS["responses"]
    body = Body(api, json.dumps({"input": [USER, *ANSWER, *RESULTS, USER, *ANSWER]}, **layout).encode())

    assert list(map(api.items, body.messages)) == [[USER], ANSWER, [RESULTS[0]], [RESULTS[1]], [USER], ANSWER]
