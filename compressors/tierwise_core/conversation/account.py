"""What a conversation has cost, and what the provider's cache holds of it. Each request hands this on in its state."""

from msgspec import Struct, structs


class Cached(Struct, frozen=True):
    """A prefix of the history that a request left in the provider's cache."""

    lane: int  # a hash of the model and the preamble, each pair of which has a cache of its own
    position: int  # the messages in it
    used: int  # when it was last written or read
    lifetime: int  # seconds
    is_exact: bool  # it hits only as a whole, and otherwise any start of it does


Cache = tuple[Cached, ...]  # the newest first


class Account(Struct, frozen=True):
    direct_cache: Cache = ()  # if the client's own requests had been sent
    view_cache: Cache = ()  # if the views had
    direct_cost: int = 0  # millionths of a dollar, for all the client's own requests
    view_cost: int = 0  # the same for the views, with their hidden rounds and summaries
    summarised: int = 0  # where the last summary ends that has been booked
    lead: int = 0  # tokens that the provider lately had in its cache from requests that we never saw
    unread: int = 0  # requests in a row for which the provider read nothing of the one before
    stake: int = 0  # the price of the rewrite at which we stopped, or 0
    sent_ratio: float = 0.0  # the provider's tokens for each of ours, in the last prompt
    direct_ratio: float = 0.0  # the same in the client's last request, had it been sent
    answered: int = 0  # messages in the last request that got a bill, whose signs have been counted


def within(cache: Cache, length: int) -> Cache:
    """Returns what is of use to a request that shares only its first `length` messages with the earlier ones."""
    usable = []
    for entry in cache:
        if entry.position <= length:
            usable.append(entry)
        elif not entry.is_exact:
            usable.append(structs.replace(entry, position=length))
    return tuple(usable)
