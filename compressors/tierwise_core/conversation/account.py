"""What a conversation has cost, and what the provider's cache holds of it. Each request hands this on in its state."""

from msgspec import Struct


class Cached(Struct, frozen=True):
    """A prefix of the history that a request left in the provider's cache."""

    lane: int  # a hash of the model and the preamble, each pair of which has a cache of its own
    position: int  # the messages in it
    used: int  # when it was last written or read
    lifetime: int  # seconds
    is_exact: bool  # it hits only as a whole, and otherwise any start of it does


class Account(Struct, frozen=True):
    direct_cache: tuple[Cached, ...] = ()  # if the client's own requests had been sent
    view_cache: tuple[Cached, ...] = ()  # if the views had
    direct_cost: int = 0  # millionths of a dollar, for all the client's own requests
    view_cost: int = 0  # the same for the views, with their hidden rounds and summaries
    lead: int = 0  # tokens that the provider lately had in its cache from requests that we never saw
    unread: int = 0  # requests in a row for which the provider read nothing of the one before
    stopped_at: int = 0  # the size of the view when we stopped rewriting it, or 0
