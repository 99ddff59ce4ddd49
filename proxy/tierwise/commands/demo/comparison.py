"""Sets the demo's bill beside a plain reset's, and shows how much it depends on the conversation's length."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tierwise.commands.replay import running, sources
from tierwise.commands.replay.simulation import Options, Row
from tierwise.commands.replay.spread import Cost, share_of, spread_of
from tierwise.server.embedded import OwnSettings

_LAYOUT = "  {:<36}{:>10}{:>13}"


def comparison(data_dir: Path) -> Iterator[str]:
    """Replays the demo's archive, and yields the lines of a table. Each request is taken as a possible end."""
    found, _ = sources.found([data_dir])
    options = Options(OwnSettings.model_validate({}), swept=(), model=None, uses_times=True)
    [conversation], _ = running.replay_all(found, options, on_done=lambda _: None)
    ours = _column(conversation.rows, "tierwise")
    reset = _column(conversation.rows, "reset")

    yield _LAYOUT.format("Share of the whole bill", "Tierwise", "Plain reset")
    for label in ours:
        yield _LAYOUT.format(label, ours[label], reset[label])


def _column(rows: Sequence[Row], policy: str) -> dict[str, str]:
    costs = _costs_so_far(rows, policy)
    spread = spread_of(costs)
    whole = share_of(costs[-1:])
    return {
        "at its full length": f"{whole:.0%}",
        "had it ended at a typical point": f"{spread.typical:.0%}",
        "had it ended at the worst point": f"{spread.worst:.0%}",
        "points at which it would have lost": f"{spread.losers} of {len(costs)}",
    }


def _costs_so_far(rows: Sequence[Row], policy: str) -> list[Cost]:
    costs = []
    paid = 0.0
    direct = 0.0
    for requests, row in enumerate(rows, 1):
        outcome = row.outcomes[policy]
        paid += outcome.dollars + outcome.recall_dollars
        direct += row.outcomes["direct"].dollars
        costs.append(Cost(requests, paid, direct))
    return costs
