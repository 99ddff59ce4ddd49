"""The bytes of what format 2 adds. Once it is released, no expectation here may change."""

import msgspec

from tierwise.archive import conversion
from tierwise_core.conversation.state import State
from tierwise_core.conversation.view import View

VIEW = View(whole_from=4)
STATE = State(
    view=VIEW,
    length=9,
    at=1750000000.5,
    preamble=b"\x01\xfe",
    wait_for=1200,
    token_ratio=1.25,
    model="gpt-5.4",
    window=8000,
    received=5000,
    planned=3000,
    hinted=1,
)
STORED_STATE = (
    b'{"length":9,"at":1750000000.5,"preamble":"Af4=","wait_for":1200,"scale":1.25,"model":"gpt-5.4","window":8000,'
    b'"received":5000,"planned":3000,"hinted":1'
    b"}"
)


def test_the_sample_sets_every_field():
    """A field that is added to the working state fails here until the format has a place for it."""
    for field in msgspec.structs.fields(STATE):
        assert getattr(STATE, field.name) != getattr(State(), field.name), field.name


def test_a_state():
    assert conversion.pack_state(STATE) == STORED_STATE
    assert conversion.unpack_state(STORED_STATE, VIEW) == STATE
