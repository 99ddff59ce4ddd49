"""Replayed requests, summed into the figures that every report shows."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from tierwise.commands.replay.simulation import POLICIES, Options, Outcome, Replayed, Row
from tierwise_core.common.exact_json import printable

SWEPT = (32_000, 48_000, 64_000, 96_000, 128_000, 192_000)
ENOUGH_NAMES, ENOUGH_LINES = 0.99, 0.95
_AS_CHEAP = 1.01  # within this factor, the larger budget wins


class Figures(Struct):
    dollars: float
    saved: float | None  # as a share of a direct call's dollars
    input_bill: float  # as a share of a direct call's
    hit_rate: float
    peak_tokens: int
    names_in_view: float | None  # None if the model used none
    lines_in_view: float | None
    summaries: int
    summary_dollars: float

    @property
    def keeps_enough(self) -> bool:
        shares = (self.names_in_view, ENOUGH_NAMES), (self.lines_in_view, ENOUGH_LINES)
        return all(share is None or share >= enough for share, enough in shares)


class Conversation(Struct):
    name: str
    path: str
    model: str
    requests: int
    policies: dict[str, Figures]


class Advice(Struct):
    budget: int | None  # None if no budget would have saved anything
    reason: str


class Report(Struct):
    budget: int
    requests: int
    policies: dict[str, Figures]
    sweep: dict[int, Figures]
    recommended: Advice | None
    conversations: list[Conversation]  # the dearest first
    notes: list[str]


class Findings(NamedTuple):
    report: Report
    dearest: list[Row]  # the requests of the first conversation


def findings(replayed: Sequence[Replayed], options: Options, notes: Sequence[str]) -> Findings:
    counted = sorted(_each_request_once(replayed), key=_expense, reverse=True)
    rows = [row for each in counted for row in each.rows]
    conversations = [
        Conversation(printable(each.name), printable(each.path), each.model, len(each.rows), _by_policy(each.rows))
        for each in counted
    ]
    sweep = {budget: _figures(rows, budget) for budget in options.swept}
    notes = [*_caveats(counted, options), *map(printable, notes)]
    if repeats := sum(len(each.rows) for each in replayed) - len(rows):
        notes.append(f"Requests that several logs hold count once; there were {repeats:,} repeats.")
    advice = _advice(sweep) if sweep else None
    report = Report(options.budget, len(rows), _by_policy(rows), sweep, advice, conversations, notes)
    return Findings(report, counted[0].rows)


def _each_request_once(replayed: Sequence[Replayed]) -> list[Replayed]:
    """A resumed or forked conversation starts with a copy of another."""
    seen: set[bytes] = set()
    counted = []
    for each in sorted(replayed, key=lambda each: -len(each.rows)):
        if rows := [row for row in each.rows if row.node not in seen]:
            seen.update(row.node for row in rows)
            counted.append(each._replace(rows=rows))
    return counted


def _expense(each: Replayed) -> tuple[float, float]:
    direct = _sum(each.rows, "direct")
    return direct.dollars, direct.bill


def _sum(rows: Sequence[Row], policy: str | int) -> Outcome:
    return Outcome._make(map(sum, zip(*(row.outcomes[policy] for row in rows), strict=True)))


def _by_policy(rows: Sequence[Row]) -> dict[str, Figures]:
    return {policy: _figures(rows, policy) for policy in POLICIES}


def _figures(rows: Sequence[Row], policy: str | int) -> Figures:
    total, direct = _sum(rows, policy), _sum(rows, "direct")
    names, lines = sum(row.names for row in rows), sum(row.lines for row in rows)
    return Figures(
        dollars=round(total.dollars, 6),
        saved=round(1 - total.dollars / direct.dollars, 4) if direct.dollars else None,
        input_bill=round(total.bill / direct.bill, 4),
        hit_rate=round(total.cached / total.tokens, 4),
        peak_tokens=max(row.outcomes[policy].tokens for row in rows),
        names_in_view=round(1 - total.lost_names / names, 4) if names else None,
        lines_in_view=round(1 - total.lost_lines / lines, 4) if lines else None,
        summaries=total.side_calls,
        summary_dollars=round(total.side_dollars, 6),
    )


def _advice(sweep: dict[int, Figures]) -> Advice:
    cost = {budget: each.input_bill if each.saved is None else 1 - each.saved for budget, each in sweep.items()}
    if not (saving := [budget for budget in sweep if cost[budget] < 1]):
        return Advice(None, "None of these budgets would have saved anything.")
    enough = f"{ENOUGH_NAMES:.0%} of the names and {ENOUGH_LINES:.0%} of the lines in view"
    if not (safe := [budget for budget in saving if sweep[budget].keeps_enough]):
        best = max(saving, key=lambda each: (sweep[each].names_in_view or 0) + (sweep[each].lines_in_view or 0))
        return Advice(best, f"No budget that saves keeps {enough}; this one keeps the most.")
    least = min(cost[budget] for budget in safe)
    best = max(budget for budget in safe if cost[budget] <= least * _AS_CHEAP)
    return Advice(best, f"It is the cheapest, to within 1%, that keeps {enough}.")


def _caveats(counted: Sequence[Replayed], options: Options) -> list[str]:
    notes = []
    if unpriced := sorted({each.model for each in counted if not each.profile.input_price}):
        notes.append(f"No price is known for {', '.join(unpriced)}, so it adds no dollars; see --model.")
    if not options.uses_times:
        notes.append("Times were ignored, so no cache expired.")
    elif untimed := sum(not each.has_times for each in counted):
        notes.append(f"No cache expired in {untimed:,} of the conversations, which had no times.")
    if too_long := sum(map(_outgrew_its_window, counted)):
        notes.append(f"Direct calls are priced beyond the model's window in {too_long:,} of the conversations.")
    return notes


def _outgrew_its_window(each: Replayed) -> bool:
    window = each.profile.window
    return window is not None and any(row.outcomes["direct"].tokens > window for row in each.rows)
