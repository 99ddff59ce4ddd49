"""What the simulated model does off the script. It knows only what the proxy sends it."""

import re

from tierwise.commands.demo import story
from tierwise.simulator import Answer, Call, Request, reading

SUMMARY_START = "March totals were cents off the bank's because ledger/ summed floats"

_CUSTOMERS_ROW = re.compile(rf"{story.CUSTOMER}: billed ([\d.]+), bank ([\d.]+), off by ([\d.]+)")
_MODULE_PATH = re.compile(r"ledger/\w+\.py")


def improvise(request: Request) -> Answer:
    """Writes a summary when asked to, and answers the last question by searching and reading the archive."""
    newest = reading.newest_text(request)
    if "Write the summary." in newest:
        return _summary(newest)

    hits = reading.search_hits(request)
    if hits:
        read = Call("context_read", {"id": hits[0], "pattern": story.CUSTOMER})
        return Answer(calls=[read])
    if story.QUESTION in newest:
        search = Call("context_search", {"query": f"{story.CUSTOMER} billed bank"})
        return Answer(calls=[search])

    row = _CUSTOMERS_ROW.search(newest)
    if row:
        billed, bank, difference = row.groups()
        return Answer(f"By {difference}: we billed {billed}, and the bank had {bank}.")
    return Answer("I am a simulator, and have no answer to that.")


def _summary(record: str) -> Answer:
    distinct_paths = dict.fromkeys(_MODULE_PATH.findall(record))
    paths = ", ".join(distinct_paths)
    return Answer(
        f"{SUMMARY_START} (m2). We are moving to Decimal, rounding half to even. Worked on so far: {paths}.\n"
        "LOG: line.share is a float; convert it with Decimal(str(...))."
    )
