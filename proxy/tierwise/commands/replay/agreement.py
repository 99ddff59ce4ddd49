"""Sets the modelled direct bill beside the one that the logs report, for each client."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from tierwise.commands.replay.billing import Price, sum_of
from tierwise.commands.replay.simulation import Replayed


class Agreement(Struct):
    """Of those of one client's requests for which its logs report usage."""

    requests: int
    reported_dollars: float
    modelled_dollars: float
    reported_tokens: int  # the same two bills in input tokens at the full price
    modelled_tokens: int
    modelled_share: float  # of the reported bill; in tokens if no price is known
    subscription: bool  # a plan paid for some of it


def agreements(conversations: Sequence[Replayed]) -> dict[str, Agreement]:
    by_client: dict[str, list[Replayed]] = defaultdict(list)
    for conversation in conversations:
        if any(row.reported for row in conversation.rows):
            by_client[conversation.client].append(conversation)
    return {client: _agreement(by_client[client]) for client in sorted(by_client)}


def _agreement(conversations: Sequence[Replayed]) -> Agreement:
    rows = [row for conversation in conversations for row in conversation.rows]
    reported = sum_of([row.reported for row in rows if row.reported])
    direct = [row.outcomes["direct"] for row in rows if row.reported]
    modelled = sum_of([Price(each.dollars, each.whole_tokens) for each in direct])
    share = modelled.dollars / reported.dollars if reported.dollars else modelled.tokens / reported.tokens
    return Agreement(
        requests=len(direct),
        reported_dollars=round(reported.dollars, 6),
        modelled_dollars=round(modelled.dollars, 6),
        reported_tokens=round(reported.tokens),
        modelled_tokens=round(modelled.tokens),
        modelled_share=round(share, 4),
        subscription=any(conversation.is_subscription for conversation in conversations),
    )
