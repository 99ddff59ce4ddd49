"""Format 2: what it holds beyond format 1, whose other structs and recipes still apply.

Once it is released, never edit this file. `tests/released/test_format2.py` pins it with literal bytes.
"""

from msgspec import Struct


class State(Struct, frozen=True, omit_defaults=True):
    """A request's state, in JSON. It reads a state of format 1 too, whose fields keep their names."""

    length: int = 0
    at: float = 0.0
    preamble: bytes = b""
    wait_for: int = 0
    scale: float = 1.0
    model: str = ""
    window: int | None = None
    received: int = 0
    planned: int = 0
    hinted: int = 0
