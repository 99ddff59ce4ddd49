"""What the simulated model does off the script. It knows only what the proxy sends it."""

import re

from tierwise.commands.demo import story
from tierwise.simulator import Answer, Call, Request, reading

SUMMARY_START = "March totals were cents off the bank's because ledger/ summed floats"


def improvise(request: Request) -> Answer:
    newest = reading.newest_text(request)
    if "Write the summary." in newest:
        return _summary(newest)
    if hits := reading.search_hits(request):
        return Answer(calls=[Call("context_read", {"id": hits[0], "pattern": story.CUSTOMER})])
    if story.QUESTION in newest:
        return Answer(calls=[Call("context_search", {"query": f"{story.CUSTOMER} billed bank"})])
    if row := re.search(rf"{story.CUSTOMER}: billed ([\d.]+), bank ([\d.]+), off by ([\d.]+)", newest):
        return Answer(f"By {row[3]}: we billed {row[1]}, and the bank had {row[2]}.")
    return Answer("I am a simulator, and have no answer to that.")


def _summary(record: str) -> Answer:
    paths = ", ".join(dict.fromkeys(re.findall(r"ledger/\w+\.py", record)))
    return Answer(
        f"{SUMMARY_START} (m2). We are moving to Decimal, rounding half to even. Worked on so far: {paths}.\n"
        "LOG: line.share is a float; convert it with Decimal(str(...))."
    )
