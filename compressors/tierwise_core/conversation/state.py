"""All that one request of a conversation leaves for the next."""

from msgspec import Struct

from tierwise_core.conversation.view import View


class State(Struct, frozen=True):
    """All that one request leaves for the next."""

    view: View = View()
    length: int = 0  # messages in the history
    at: float = 0.0
    preamble: bytes = b""
    wasted_cost: dict[int, float] = {}  # by level, in input tokens at full price
    wait_for: int = 0  # after a rewrite that wasn't worth it, the size at which to look again
    token_ratio: float = 1.0  # the provider's tokens for each of ours
    model: str = ""
    window: int | None = None  # of that model, learned from an overflow
    received: int = 0  # the whole prompt, in our tokens
    planned: int = 0
    hinted: int = 0  # the level of pressure that the model has been told of
