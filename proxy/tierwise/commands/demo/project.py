"""An imaginary billing service: its files, and what its tools print. The same name always gives the same text."""

import random

MODULES = (
    *("invoice", "refund", "discount", "payout", "subscription", "tax", "coupon", "deposit"),
    *("chargeback", "voucher", "shipment", "commission", "statement", "rebate", "transfer", "quote"),
)
ROUNDING_BUG = "round(total, 2)"

_VERBS = ("compute", "apply", "settle", "prorate", "reconcile", "preview", "split", "accrue", "reverse", "export")
_NOUNS = ("total", "balance", "fee", "credit", "surcharge", "adjustment", "remainder", "allowance")
_FILTERS = ("line.is_void", "line.currency != account.currency", "line.posted_at > cutoff", "not line.quantity")
_RATES = ("account.tax_rate", "account.fx_rate(line.currency)", "line.share", "period.elapsed(line.posted_at)")
_CASES = ("empty", "one_line", "mixed_currencies", "void_lines", "after_cutoff", "half_cent", "negative", "leap_day")
_CURRENCIES = ("EUR", "USD", "GBP", "CHF", "SEK", "CAD")


def functions(module: str) -> list[str]:
    names = [f"{verb}_{module}_{noun}" for verb in _VERBS for noun in _NOUNS]
    return random.Random(module).sample(names, 26)


def source(module: str) -> str:
    pick = random.Random(f"source {module}")
    parts = [f'"""Amounts of a {module}."""\n\nfrom ledger import audit\nfrom ledger.models import Account, Period\n']
    for name in functions(module):
        verb, _, noun = name.split("_")
        parts.append(
            f"def {name}(account: Account, period: Period) -> float:\n"
            f'    """{verb.title()} the {noun} of each {module} in the period."""\n'
            f"    cutoff = period.end - account.grace(days={pick.randint(1, 30)})\n"
            "    total = 0.0\n"
            f"    for line in account.{module}_lines(period):\n"
            f"        if {pick.choice(_FILTERS)}:\n"
            "            continue\n"
            f"        total += line.unit_price * line.quantity * {pick.choice(_RATES)}\n"
            f'    audit.record("{module}.{verb}", account.id, {noun}=total)\n'
            f"    return {ROUNDING_BUG}\n"
        )
    return "\n\n".join(parts)


def tests(module: str) -> str:
    pick = random.Random(f"tests {module}")
    parts = [
        f"from decimal import Decimal\n\nfrom ledger import {module}\nfrom tests.factories import MARCH, account\n"
    ]
    for test, function in _tests(module):
        cents, quantity = pick.randint(100, 99_999), pick.randint(1, 12)
        parts.append(
            f"def {test}():\n"
            f'    customer = account(currency="{pick.choice(_CURRENCIES)}")\n'
            f'    customer.add_{module}_line(unit_price="{cents / 100:.2f}", quantity={quantity})\n'
            f'    assert {module}.{function}(customer, MARCH) == Decimal("{cents * quantity / 100:.2f}")\n'
        )
    return "\n\n".join(parts)


def callers(module: str) -> str:
    pick = random.Random(f"callers {module}")
    places = ("api/views", "jobs/nightly", "jobs/month_end", "reports/revenue", "admin/actions")
    return "\n".join(
        f"{pick.choice(places)}.py:{pick.randint(20, 600)}:    amount = {module}.{name}(account, period)"
        for name in functions(module)
    )


def test_run(module: str, failing: bool) -> str:
    names = [test for test, _ in _tests(module)]
    broken = names[len(names) // 2] if failing else None
    lines = [f"collected {len(names)} items", ""]
    lines += [f"tests/test_{module}.py::{name} {'FAILED' if name == broken else 'PASSED'}" for name in names]
    if broken:
        lines += ["", f"____ {broken} ____", f"ledger/{module}.py:{len(source(module).splitlines()) // 2}: TypeError"]
        lines += ["E   TypeError: unsupported operand type(s) for *: 'decimal.Decimal' and 'float'"]
    outcome = f"1 failed, {len(names) - 1} passed" if broken else f"{len(names)} passed"
    return "\n".join([*lines, f"==== {outcome} in {random.Random(module).uniform(0.4, 3):.2f}s ===="])


def reconciliation() -> str:
    """A long report. In its middle is the line that the user will ask about."""
    pick = random.Random("reconciliation")
    customers = [
        f"{first} {second}"
        for first in ("Alder", "Birch", "Cedar", "Elm", "Fir", "Hazel", "Larch", "Maple", "Oak", "Rowan")
        for second in ("Books", "Dental", "Foods", "Freight", "Labs", "Motors", "PhraseHash", "Studio")
    ]
    pick.shuffle(customers)
    customers[len(customers) // 2] = "Juniper Ferries"
    rows = []
    for customer in customers:
        billed, off = pick.randint(10_000, 900_000), pick.randint(1, 40)
        rows.append(f"{customer}: billed {billed / 100:.2f}, bank {(billed + off) / 100:.2f}, off by {off / 100:.2f}")
    return "\n".join(["Reconciling March against the bank", *rows, f"{len(rows)} accounts differ"])


def _tests(module: str) -> list[tuple[str, str]]:
    pick = random.Random(f"names {module}")
    return [(f"test_{name}_{case}", name) for name in functions(module) for case in pick.sample(_CASES, 2)][:40]
