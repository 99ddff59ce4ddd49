"""Sums replayed requests into the figures that every report shows."""

import statistics
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from tierwise.commands.replay.agreement import Agreement, agreements
from tierwise.commands.replay.needs import KINDS
from tierwise.commands.replay.simulation import POLICIES, Options, Outcome, Replayed, Row
from tierwise.commands.replay.skips import Reason, Skip, listed, skip_of
from tierwise.commands.replay.spread import Cost, Spread, share_of, spread_of
from tierwise_core.common.exact_json import printable

SWEPT = (32_000, 48_000, 64_000, 96_000, 128_000, 192_000)
ENOUGH_NAMES = 0.99
ENOUGH_NEEDS = 0.95
_AS_CHEAP = 1.01  # within this factor, the present budget wins, or else the larger


class Figures(Struct):
    """What some requests came to under one policy."""

    dollars: float
    saved: float | None  # as a share of a direct call's dollars
    input_bill: float  # as a share of a direct call's
    hit_rate: float
    peak_tokens: int
    names_in_view: float | None  # None if the model used none
    lines_in_view: float | None
    summaries: int
    summary_dollars: float
    whole_bill: float  # prompts, answers and side calls, as a share of a direct call's
    whole_bill_with_recall: float
    dollars_with_recall: float
    recalls: int  # rounds that are charged in those two
    needs_in_view: dict[str, float | None]  # by kind; None if there was no such need

    @property
    def percent(self) -> int:
        """The bill with recall as the headline and the advice both give it, so that neither sees a hidden saving."""
        return round(100 * self.whole_bill_with_recall)

    @property
    def mean_in_view(self) -> float | None:
        """The share of the needs in view, with each kind weighing the same."""
        shares = [share for share in self.needs_in_view.values() if share is not None]
        if not shares:
            return None
        return statistics.mean(shares)

    @property
    def keeps_enough(self) -> bool:
        if self.names_in_view is not None and self.names_in_view < ENOUGH_NAMES:
            return False
        return self.mean_in_view is None or self.mean_in_view >= ENOUGH_NEEDS


class Conversation(Struct):
    name: str
    path: str
    model: str
    requests: int
    policies: dict[str, Figures]
    subscription: bool  # a plan paid for it, so its dollars are only weights

    @property
    def is_in_dollars(self) -> bool:
        return self.policies["direct"].saved is not None and not self.subscription


class Advice(Struct):
    budget: int | None  # None if no budget would have saved anything
    reason: str


class Report(Struct):
    """All that `--json` prints."""

    budget: int
    requests: int
    policies: dict[str, Figures]
    spread: dict[str, Spread]  # by policy, with recall
    needs: dict[str, int]  # how often each kind was looked for
    sweep: dict[int, Figures]
    recommended: Advice | None
    conversations: list[Conversation]  # the dearest first
    reported: dict[str, Agreement]  # by client
    notes: list[str]  # they end with a short list of what was skipped
    skipped: list[Skip]

    @property
    def is_in_dollars(self) -> bool:
        """Whether its sums are money: some price is known, and no part is a subscription's."""
        is_priced = self.policies["direct"].saved is not None
        return is_priced and not any(each.subscription for each in self.conversations)


class Findings(NamedTuple):
    report: Report
    dearest: list[Row]  # the requests of the first conversation


def findings(replayed: Sequence[Replayed], options: Options, skipped: Sequence[Skip]) -> Findings:
    """Sums up all conversations."""
    counted, copies = _each_request_once(replayed)
    skipped = [*skipped, *copies]
    counted.sort(key=_expense, reverse=True)
    rows = [row for conversation in counted for row in conversation.rows]
    sweep = {budget: _figures(rows, budget) for budget in options.swept}

    notes = _caveats(counted, options)
    repeats = sum(map(_request_count, replayed)) - len(rows)
    if repeats:
        notes.append(f"Requests that several logs hold count once; there were {repeats:,} repeats.")

    report = Report(
        budget=options.settings.budget,
        requests=len(rows),
        policies=_by_policy(rows),
        spread={policy: _spread(counted, policy) for policy in POLICIES},
        needs=_by_kind([row.needs for row in rows]),
        sweep=sweep,
        recommended=_advice(sweep, options.settings.budget),
        conversations=[_conversation(each) for each in counted],
        reported=agreements(counted),
        notes=notes + listed(skipped),
        skipped=skipped,
    )
    return Findings(report, counted[0].rows)


def _each_request_once(replayed: Sequence[Replayed]) -> tuple[list[Replayed], list[Skip]]:
    """Leaves each request to the longest conversation that has it, since a resumed one starts with a copy."""
    seen: set[bytes | str] = set()
    copies = []
    counted = []
    for conversation in sorted(replayed, key=_request_count, reverse=True):
        rows = [row for row in conversation.rows if row.key not in seen]
        if rows:
            seen.update(row.key for row in rows)
            counted.append(conversation._replace(rows=rows))
        else:
            copies.append(skip_of(conversation.path, Reason.REPEAT))
    return counted, copies


def _request_count(conversation: Replayed) -> int:
    return len(conversation.rows)


def _expense(conversation: Replayed) -> tuple[float, float]:
    direct = _total(conversation.rows, "direct")
    return direct.dollars, direct.bill


def _conversation(replayed: Replayed) -> Conversation:
    return Conversation(
        name=printable(replayed.name),
        path=printable(replayed.path),
        model=replayed.model,
        requests=len(replayed.rows),
        policies=_by_policy(replayed.rows),
        subscription=replayed.is_subscription,
    )


def _total(rows: Sequence[Row], policy: str | int) -> Outcome:
    """Adds up each field of the rows' outcomes under one policy."""
    outcomes = [row.outcomes[policy] for row in rows]
    columns = zip(*outcomes, strict=True)
    return Outcome._make(map(sum, columns))


def _by_policy(rows: Sequence[Row]) -> dict[str, Figures]:
    return {policy: _figures(rows, policy) for policy in POLICIES}


def _figures(rows: Sequence[Row], policy: str | int) -> Figures:
    total = _total(rows, policy)
    direct = _total(rows, "direct")
    names_used = sum(row.names for row in rows)
    lines_used = sum(row.lines for row in rows)
    in_dollars = direct.dollars > 0
    without_recall = total._replace(recall_dollars=0, recall_tokens=0)
    return Figures(
        dollars=round(total.dollars, 6),
        saved=_share_left(direct.dollars, total.dollars),
        input_bill=round(total.bill / direct.bill, 4),
        hit_rate=round(total.cached / total.tokens, 4),
        peak_tokens=max(row.outcomes[policy].tokens for row in rows),
        names_in_view=_share_left(names_used, total.lost_names),
        lines_in_view=_share_left(lines_used, total.lost_lines),
        summaries=total.side_calls,
        summary_dollars=round(total.side_dollars, 6),
        whole_bill=share_of([_cost(len(rows), without_recall, direct, in_dollars)]),
        whole_bill_with_recall=share_of([_cost(len(rows), total, direct, in_dollars)]),
        dollars_with_recall=round(total.dollars + total.recall_dollars, 6),
        recalls=total.recalls,
        needs_in_view=_needs_in_view(rows, policy),
    )


def _whole(total: Outcome, in_dollars: bool) -> float:
    """Returns a whole bill with its rounds of recall, in dollars or else in input tokens."""
    if in_dollars:
        return total.dollars + total.recall_dollars
    return total.whole_tokens + total.recall_tokens


def _cost(requests: int, total: Outcome, direct: Outcome, in_dollars: bool) -> Cost:
    return Cost(requests, _whole(total, in_dollars), _whole(direct, in_dollars))


def _spread(counted: Sequence[Replayed], policy: str) -> Spread:
    """Compares the conversations that have a price or, if none has, all of them in tokens."""
    priced = [each for each in counted if _total(each.rows, "direct").dollars]
    costs = []
    for conversation in priced or counted:
        rows = conversation.rows
        costs.append(_cost(len(rows), _total(rows, policy), _total(rows, "direct"), in_dollars=bool(priced)))
    return spread_of(costs)


def _by_kind(counts: Sequence[Counter[str]]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for each in counts:
        total.update(each)
    return {kind: total[kind] for kind in KINDS}


def _needs_in_view(rows: Sequence[Row], policy: str | int) -> dict[str, float | None]:
    needs = _by_kind([row.needs for row in rows])
    unmet = _by_kind([row.unmet[policy] for row in rows])
    return {kind: _share_left(needs[kind], unmet[kind]) for kind in KINDS}


def _share_left(whole: float, taken: float) -> float | None:
    if not whole:
        return None
    return round(1 - taken / whole, 4)


def _advice(sweep: dict[int, Figures], present: int) -> Advice | None:
    """Recommends the cheapest budget that keeps enough in view, or else the saving one that keeps most."""
    if not sweep:
        return None
    bills = {budget: figures.whole_bill_with_recall for budget, figures in sweep.items()}
    saving = [budget for budget in sweep if sweep[budget].percent < 100]
    if not saving:
        return Advice(None, "None of these budgets would have saved as much as 1%.")

    enough = f"{ENOUGH_NAMES:.0%} of the names and {ENOUGH_NEEDS:.0%} of the needs in view"
    safe = [budget for budget in saving if sweep[budget].keeps_enough]
    if not safe:
        fullest = max(saving, key=lambda budget: (sweep[budget].mean_in_view or 0, -bills[budget]))
        return Advice(fullest, f"No budget that saves keeps {enough}; this one keeps the most.")

    most_cost = _AS_CHEAP * min(bills[budget] for budget in safe)
    cheap = [budget for budget in safe if bills[budget] <= most_cost]
    best = present if present in cheap else max(cheap)
    return Advice(best, f"It is the cheapest, to within 1%, that keeps {enough}.")


def _caveats(counted: Sequence[Replayed], options: Options) -> list[str]:
    """Returns a note for each way in which these logs make the figures less true."""
    notes = []
    unpriced = {each.model for each in counted if not each.profile.input_price}
    if unpriced:
        models = ", ".join(sorted(unpriced))
        notes.append(f"No price is known for {models}, so it adds no dollars; see --model.")

    untimed = sum(not each.has_times for each in counted)
    if not options.uses_times:
        notes.append("Times were ignored, so no cache expired.")
    elif untimed:
        notes.append(f"No cache expired in {untimed:,} of the conversations, which had no times.")

    too_long = sum(map(_outgrew_its_window, counted))
    if too_long:
        notes.append(f"Direct calls are priced beyond the model's window in {too_long:,} of the conversations.")
    return notes


def _outgrew_its_window(conversation: Replayed) -> bool:
    window = conversation.profile.window
    if window is None:
        return False
    peak = max(row.outcomes["direct"].tokens for row in conversation.rows)
    return peak > window
