"""An imaginary billing service: its files, and what its tools print. The same name always gives the same text."""

import random
from itertools import product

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
_CALLING_FILES = ("api/views", "jobs/nightly", "jobs/month_end", "reports/revenue", "admin/actions")
_TREES = ("Alder", "Birch", "Cedar", "Elm", "Fir", "Hazel", "Larch", "Maple", "Oak", "Rowan")
_TRADES = ("Books", "Dental", "Foods", "Freight", "Labs", "Motors", "Print", "Studio")
_FUNCTIONS_IN_A_MODULE = 26
_TESTS_OF_A_MODULE = 40

_MODULE_HEAD = '''\
"""Amounts of a {module}."""

from ledger import audit
from ledger.models import Account, Period
'''
_FUNCTION = '''\
def {name}(account: Account, period: Period) -> float:
    """{title} the {noun} of each {module} in the period."""
    cutoff = period.end - account.grace(days={days})
    total = 0.0
    for line in account.{module}_lines(period):
        if {skipped}:
            continue
        total += line.unit_price * line.quantity * {rate}
    audit.record("{module}.{verb}", account.id, {noun}=total)
    return {rounded}
'''
_TESTS_HEAD = """\
from decimal import Decimal

from ledger import {module}
from tests.factories import MARCH, account
"""
_TEST = """\
def {test}():
    customer = account(currency="{currency}")
    customer.add_{module}_line(unit_price="{price}", quantity={quantity})
    assert {module}.{function}(customer, MARCH) == Decimal("{total}")
"""
_FAILURE = """
____ {test} ____
ledger/{module}.py:{line}: TypeError
E   TypeError: unsupported operand type(s) for *: 'decimal.Decimal' and 'float'\
"""


def functions(module: str) -> list[str]:
    """Returns the names of a module's functions."""
    names = [f"{verb}_{module}_{noun}" for verb, noun in product(_VERBS, _NOUNS)]
    return random.Random(module).sample(names, _FUNCTIONS_IN_A_MODULE)


def guide() -> str:
    """Returns a map of the code. It gives the agent a system text of a real agent's size, which nothing shortens."""
    lines = []
    for module in MODULES:
        lines.append(f"The {module} module:")
        for name in functions(module):
            verb, _, noun = name.split("_")
            lines.append(f"- {name}(account, period) is called to {verb} the {noun} of each {module} in a period.")
    return "\n".join(lines)


def source(module: str) -> str:
    """Returns the text of a module, in which every function has the rounding bug."""
    pick = random.Random(f"source {module}")
    parts = [_MODULE_HEAD.format(module=module)]
    for name in functions(module):
        verb, _, noun = name.split("_")
        function = _FUNCTION.format(
            name=name,
            module=module,
            verb=verb,
            title=verb.title(),
            noun=noun,
            days=pick.randint(1, 30),
            skipped=pick.choice(_FILTERS),
            rate=pick.choice(_RATES),
            rounded=ROUNDING_BUG,
        )
        parts.append(function)
    return "\n\n".join(parts)


def tests(module: str) -> str:
    """Returns the text of a module's tests."""
    pick = random.Random(f"tests {module}")
    parts = [_TESTS_HEAD.format(module=module)]
    for name, function in _tests(module):
        cents = pick.randint(100, 99_999)
        quantity = pick.randint(1, 12)
        test = _TEST.format(
            test=name,
            module=module,
            function=function,
            currency=pick.choice(_CURRENCIES),
            price=_amount(cents),
            quantity=quantity,
            total=_amount(cents * quantity),
        )
        parts.append(test)
    return "\n\n".join(parts)


def callers(module: str) -> str:
    """Returns what grep prints for the callers of a module."""
    pick = random.Random(f"callers {module}")
    lines = []
    for name in functions(module):
        file = pick.choice(_CALLING_FILES)
        line = pick.randint(20, 600)
        lines.append(f"{file}.py:{line}:    amount = {module}.{name}(account, period)")
    return "\n".join(lines)


def test_run(module: str, failing: bool) -> str:
    """Returns what pytest prints for a module. If `failing`, the test in the middle fails."""
    names = [name for name, _ in _tests(module)]
    count = len(names)
    broken = names[count // 2] if failing else None
    lines = [f"collected {count} items", ""]
    for name in names:
        verdict = "FAILED" if name == broken else "PASSED"
        lines.append(f"tests/test_{module}.py::{name} {verdict}")

    outcome = f"{count} passed"
    if broken:
        middle = len(source(module).splitlines()) // 2
        lines.append(_FAILURE.format(test=broken, module=module, line=middle))
        outcome = f"1 failed, {count - 1} passed"
    seconds = random.Random(module).uniform(0.4, 3)
    lines.append(f"==== {outcome} in {seconds:.2f}s ====")
    return "\n".join(lines)


def reconciliation() -> str:
    """Returns a long report, in whose middle is the line that the user will ask about."""
    pick = random.Random("reconciliation")
    customers = [f"{tree} {trade}" for tree, trade in product(_TREES, _TRADES)]
    pick.shuffle(customers)
    customers[len(customers) // 2] = "Juniper Ferries"

    lines = ["Reconciling March against the bank"]
    for customer in customers:
        billed = pick.randint(10_000, 900_000)
        off = pick.randint(1, 40)
        bank = billed + off
        lines.append(f"{customer}: billed {_amount(billed)}, bank {_amount(bank)}, off by {_amount(off)}")
    lines.append(f"{len(customers)} accounts differ")
    return "\n".join(lines)


def _amount(cents: int) -> str:
    return f"{cents / 100:.2f}"


def _tests(module: str) -> list[tuple[str, str]]:
    """Returns the name of each of a module's tests, with the function that it calls."""
    pick = random.Random(f"names {module}")
    found = []
    for function in functions(module):
        for case in pick.sample(_CASES, 2):
            found.append((f"test_{function}_{case}", function))
    return found[:_TESTS_OF_A_MODULE]
