"""What was saved since midnight, for `tierwise status`, which has neither the time nor the key to open the archive.

These are the whole archive's figures, so unlike those in `served.py` they need the admin token.
"""

from datetime import date

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from tierwise.archive.reports import totals
from tierwise.archive.reports.totals import Period, Sums
from tierwise.engine.parts import Parts


def figures(parts: Parts, _: Request) -> Response:
    [today] = totals.totals(parts.database, Period(since=totals.start_of(date.today())))
    kinds = {payment: _of(sums, payment == "metered") for payment, sums in today.in_use.items()}
    return JSONResponse({"requests": today.requests, "failed_open": today.failed_open, **kinds})


def _of(sums: Sums, is_billed: bool) -> dict[str, float | None]:
    return {
        "saved_dollars": sums.saved if is_billed else None,
        "saved_tokens": sums.original - sums.sent,
        "share": sums.token_share if sums.share is None else sums.share,
        "shadow_share": sums.shadow.share,
        "shadow_dollars": sums.shadow.would_save if is_billed else None,
        "is_all_shadow": sums.is_all_shadow,
    }
