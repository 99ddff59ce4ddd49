"""All that one request of a conversation leaves for the next."""

from msgspec import Struct

from tierwise_core.conversation.account import Account, Cache, within
from tierwise_core.conversation.view import View


class State(Struct, frozen=True):
    """All that one request leaves for the next."""

    view: View = View()
    is_shadow: bool = False  # the view was only planned, and the provider has seen the client's own messages
    account: Account = Account()
    length: int = 0  # messages in the history
    tail: int = 0  # of those, the last few, which the client's next request will probably not repeat
    at: float = 0.0
    preamble: bytes = b""
    left: tuple[tuple[bytes, int], ...] = ()  # the preambles that it has lately turned away from, and when
    wait_for: int = 0  # the size of the view at which to weigh a rewrite again
    token_ratio: float = 1.0  # the provider's tokens for each of ours
    model: str = ""
    window: int | None = None  # of that model, learned from an overflow
    window_until: float = 0.0
    unedited_until: float = 0.0  # the provider has refused every change of ours, so none is tried before then
    counted: int = 0  # the whole prompt, by the provider's count
    received: int = 0  # the whole prompt, in our tokens
    planned: int = 0
    hinted: int = 0  # the level of pressure that the model has been told of

    def cache_for(self, view: View) -> Cache:
        """Returns what this request left in the provider's cache, as far as it serves a later one under a view."""
        return within(self.account.view_cache, self.view.same_until(view, self.length))
