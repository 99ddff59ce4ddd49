"""What a holdout has measured, in words, for `tierwise stats` and the inspector."""

from collections.abc import Callable, Iterator

from tierwise.archive.reports.holdout import Comparison, Costs
from tierwise.common.amounts import NOTHING, counted, dollars, tokens
from tierwise.common.intervals import FEWEST, Difference

HEADINGS = ["", "Tierwise", "Untouched", "Change (95% interval)", ""]

_VERDICTS = {"lower": "better", "higher": "WORSE"}
_Write = Callable[[float], str]


def sides(found: Comparison) -> str:
    rewritten = counted(found.rewritten_units, "session")
    return f"The holdout compares {rewritten} through Tierwise with {found.held_out_units:,} left untouched"


def rows(found: Comparison) -> Iterator[list[str]]:
    if found.metered:
        yield _of_mean("Cost/session", found.metered.measured, dollars)
    if found.subscription:
        yield _of_mean("Plan usage", found.subscription.measured, lambda _: NOTHING)
    if not found.metered:
        yield _of_mean("Tokens/session", found.prompt_tokens, tokens)
    yield _row("Requests/turn", found.requests_per_turn, "{:.1f}".format, "{:+z.1f}".format)
    yield _row("Repeated reads", found.repeated_reads, _in_a_hundred, _points)
    yield _row("Failed calls", found.failed_calls, _in_a_hundred, _points)


def remarks(found: Comparison) -> list[str]:
    """Says how to read the rows, how much more traffic it takes, and whether the estimate holds."""
    checks = [_check(found.metered, "cost"), _check(found.subscription, "plan usage")]
    return ["Reads and calls are for each 100 requests.", *filter(None, [_needed(found), *checks])]


def _of_mean(name: str, found: Difference, value: _Write) -> list[str]:
    """Returns a row that shows its means only with an interval, since a few sessions' can be far apart by chance."""
    return _row(name, Difference() if found.change is None else found, value, _as_share)


def _row(name: str, found: Difference, value: _Write, change: _Write) -> list[str]:
    sides = [NOTHING if side is None else value(side) for side in (found.rewritten, found.held_out)]
    if found.change is None or found.low is None or found.high is None:
        return [name, *sides, found.verdict, ""]
    interval = f"{change(found.change)} ({change(found.low)} to {change(found.high)})"
    return [name, *sides, interval, _VERDICTS.get(found.verdict, "unclear")]


def _as_share(change: float) -> str:
    return f"{change:+z.0%}"


def _in_a_hundred(rate: float) -> str:
    return f"{100 * rate:.1f}"


def _points(change: float) -> str:
    return f"{100 * change:+z.1f}"


def _needed(found: Comparison) -> str:
    needed = found.units_needed
    if needed is None:
        return ""
    roughly = f"{float(f'{needed:.2g}'):,.0f}"
    costs = found.metered or found.subscription
    if costs and costs.measured.low is not None:
        return f"A change in cost of the estimated size would take roughly {roughly} more sessions to show."
    return f"A first interval takes {FEWEST} sessions on each side: roughly {roughly} more in all."


def _check(costs: Costs | None, name: str) -> str:
    if costs is None or costs.estimated is None:
        return ""
    said = f"The estimate for {name} is {_as_share(costs.estimated)}"
    if costs.planned is not None:
        said += f", and {_as_share(costs.planned)} when worked out from the holdout's real bills"
    if costs.estimate_holds is None:
        return f"{said}."
    if costs.estimate_holds:
        return f"{said}. It lies within the measured interval."
    return f"{said}. It lies outside the measured interval, so trust the measurement."
