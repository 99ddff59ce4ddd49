import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tierwise_core.common.exact_json import MAX_DEPTH, BadJson, dumps, loads, split

texts = st.text(st.characters(codec=None) | st.sampled_from('\\ud83d"\ud83d\ude00'), max_size=12)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=8,
)
quick = settings(max_examples=200, derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize(
    "raw",
    [b'{"a":[1.10,1e5,123456789012345678901234567890]}', b'{"cut":"\\ud83d","n":1.50}', b'["\\\\ud83d"]'],
)
def test_awkward_values_survive_a_round_trip(raw):
    assert dumps(loads(raw)) == raw


@quick
@given(st.lists(values, max_size=4), values)
def test_split_gives_each_message_its_exact_bytes(messages, other):
    fields = split(json.dumps({"messages": messages, "other": [other]}).encode())
    assert [bytes(raw) for raw in fields["messages"]] == [json.dumps(message).encode() for message in messages]


@quick
@given(st.binary(max_size=6), st.integers(0, 60))
def test_a_damaged_body_is_split_or_refused(noise, at):
    raw = b'{"model":"m","messages":[{"role":"user","content":"\\ud83d"}],"n":1.5}'
    try:
        fields = split(raw[:at] + noise + raw[at:])
    except BadJson:
        return
    assert isinstance(fields, dict)


def test_the_nesting_limit_is_exact():
    assert loads(b"[" * MAX_DEPTH + b" ]" * MAX_DEPTH)
    for depth in (MAX_DEPTH + 1, 100_000):
        with pytest.raises(BadJson, match="nested"):
            loads(b"[" * depth + b"]" * depth)
