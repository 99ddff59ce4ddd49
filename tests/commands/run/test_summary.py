"""The line that `tierwise run` prints at its end."""

from collections import Counter

from tierwise.archive.reports.totals import Estimate, Sums, Totals
from tierwise.commands.launch import savings


def test_a_run_that_was_held_out_says_so():
    totals = Totals(requests=3, metered=Sums(3, cost=0.10, direct_cost=0.10, holdout=Estimate(3, 0.10, 0.07)))
    assert savings.summary([savings.Reading(totals, Counter())]).startswith("3 requests, 0 rewrites, 3 held out.")


def test_a_loss_is_called_a_loss():
    totals = Totals(requests=3, rewrites=1, metered=Sums(3, cost=0.15, direct_cost=0.10))
    assert savings.summary([savings.Reading(totals, Counter())]).endswith("lost $0.0500 (50%).")
