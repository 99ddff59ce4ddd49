"""The tools that --memory adds."""

from tierwise_core.recall.tools import Definition

SEARCH = Definition(
    "memory_search",
    "Search remembered facts and this user's earlier conversations. as_of (2026-03-01) asks what was true on that day.",
    ("query",),
    ("as_of",),
)
WRITE = Definition(
    "memory_write",
    "Remember a lasting fact for later conversations. A new value closes the old one of the same subject and attribute."
    " quote is the sentence that says so, copied exactly from a message. since and until are dates; give since for an"
    " old note. corrects is the id of a fact that was never true. share (project or tenant) offers it to colleagues.",
    ("subject", "attribute", "value", "quote"),
    ("since", "until", "corrects", "share"),
)
