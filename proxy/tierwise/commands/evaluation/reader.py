"""Stands in for a model: it looks for a case's evidence, and never uses the answer to find it."""

from typing import Literal

from tierwise.commands.evaluation.cases import Case, mentions
from tierwise.simulator import Answer, Call, Request, reading

Finding = Literal["in view", "one recall away", "stale", "out of reach"]
_HITS_READ = 3


class Reader:
    """Looks at the prompt; then searches for the probe's words; then reads the first page of the best hits."""

    def __init__(self, case: Case) -> None:
        self._case, self._round = case, 0
        self.finding: Finding = "out of reach"

    def __call__(self, request: Request) -> Answer:
        case, text = self._case, reading.whole_text(request)
        self._round += 1
        if all(mentions(text, phrase) for phrase in case.needed):
            self.finding = "in view" if self._round == 1 else "one recall away"
        elif self._round == 1 and any(mentions(text, phrase) for phrase in case.reject):
            self.finding = "stale"  # a model that sees the old answer has no reason to look further
        elif self._round == 1 and '"context_search"' in request.raw.decode():
            return Answer(calls=[Call("context_search", {"query": case.probe})])
        elif self._round == 2 and (hits := reading.search_hits(request)):
            return Answer(calls=[Call("context_read", {"id": hit}) for hit in hits[:_HITS_READ]])
        return Answer("Done.")
