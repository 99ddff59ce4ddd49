"""Gathers a period's figures, and gives them as JSON."""

from typing import NamedTuple

from tierwise.archive.browse import Filter
from tierwise.archive.databases.database import Database
from tierwise.archive.reports.figures import by_payment, picked
from tierwise.archive.reports.holdout import Comparison, Costs, compare
from tierwise.archive.reports.totals import By, Period, Totals, losers, totals
from tierwise.archive.text import plain
from tierwise.common.intervals import Difference
from tierwise_core.common.exact_json import Json


class Report(NamedTuple):
    period: Period
    by: By
    total: Totals
    rows: list[Totals]
    losers: int  # conversations that cost clearly more than their direct calls
    holdout: Comparison | None


def report_of(database: Database, period: Period, whose: Filter, by: By) -> Report:
    [total] = totals(database, period, whose)
    rows = totals(database, period, whose, by)
    if by != "day":
        rows.sort(key=lambda row: -row.requests)
    return Report(period, by, total, rows, losers(database, period, whose), compare(database, period, whose))


def as_json(report: Report) -> Json:
    """A subscription's dollars are left out here too, since a script would add them to the others."""
    since = report.period.since
    return {
        "since": None if since is None else plain.moment(since),
        "by": report.by,
        "total": _totals(report.total) | {"dearer_conversations": report.losers},
        "rows": [{report.by: row.key} | _totals(row) for row in report.rows],
        "holdout": _comparison(report.holdout) if report.holdout else None,
    }


def _totals(row: Totals) -> Json:
    counts = picked(row, "conversations", "requests", "without_usage", "rewrites", "failed_open")
    return counts | {"signs": {"requests": row.with_signs, **row.signs._asdict()}} | by_payment(row)


def _comparison(found: Comparison) -> Json:
    rates = ("prompt_tokens", "requests_per_turn", "repeated_reads", "failed_calls")
    return {
        **picked(found, "rewritten_units", "held_out_units", "units_needed"),
        "metered": _costs(found.metered, "rewritten", "held_out"),
        "subscription": _costs(found.subscription),
        **{name: _difference(getattr(found, name), "rewritten", "held_out") for name in rates},
    }


def _costs(costs: Costs | None, *dollars: str) -> Json | None:
    if costs is None:
        return None
    return _difference(costs.measured, *dollars) | picked(costs, "estimated", "planned", "estimate_holds")


def _difference(found: Difference, *sides: str) -> Json:
    return picked(found, *sides, "change", "low", "high", "verdict")
