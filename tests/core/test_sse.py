from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from tierwise_core.common.sse import EventReader

payloads = st.lists(st.text("ab {}:é", min_size=1, max_size=8), max_size=5)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(payloads, st.sampled_from(["\n", "\r\n", "\r"]), st.lists(st.integers(0, 120)))
def test_events_are_the_same_however_the_bytes_are_cut(datas, newline, cuts):
    raw = "".join(f"event: x{newline}data: {data}{newline}{newline}" for data in datas).encode() + b"data: unfin"
    reader, edges = EventReader(), [0, *sorted(cuts), 1000]
    events = [event for start, end in pairwise(edges) for event in reader.feed(raw[start:end])]
    assert [event.data.decode() for event in events] == datas
    assert b"".join(event.raw for event in events) + reader.rest() == raw
