"""Sets the modelled direct bill beside the one that the logs report, for each client."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from tierwise.commands.replay.billing import Price
from tierwise.commands.replay.simulation import Replayed


class Agreement(Struct):
    """Of those of one client's requests for which its logs report usage."""

    requests: int
    reported_dollars: float
    modelled_dollars: float
    modelled_share: float  # of the reported bill; in tokens if no price is known


def agreements(conversations: Sequence[Replayed]) -> dict[str, Agreement]:
    by_client: dict[str, list[tuple[Price, Price]]] = defaultdict(list)
    for conversation in conversations:
        for row in conversation.rows:
            if row.reported:
                direct = row.outcomes["direct"]
                by_client[conversation.client].append((row.reported, Price(direct.dollars, direct.whole_tokens)))
    return {client: _agreement(pairs) for client, pairs in sorted(by_client.items())}


def _agreement(pairs: Sequence[tuple[Price, Price]]) -> Agreement:
    reported = _total([price for price, _ in pairs])
    modelled = _total([price for _, price in pairs])
    share = modelled.dollars / reported.dollars if reported.dollars else modelled.tokens / reported.tokens
    return Agreement(len(pairs), round(reported.dollars, 6), round(modelled.dollars, 6), round(share, 4))


def _total(prices: Sequence[Price]) -> Price:
    return Price(sum(price.dollars for price in prices), sum(price.tokens for price in prices))
