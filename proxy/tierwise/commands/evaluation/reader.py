"""Stands in for a model: it looks for a case's evidence, and never uses the answer to find it."""

from typing import Literal

from tierwise.commands.evaluation.cases import Case, mentions_all, mentions_any
from tierwise.commands.evaluation.endpoint import Response
from tierwise.simulator import Answer, Call, Request, Usage, reading
from tierwise.simulator.apis import Turn
from tierwise.simulator.envelopes import envelope_for
from tierwise_core.common.exact_json import dumps

Finding = Literal["in view", "one recall away", "stale", "out of reach"]
_HITS_READ = 3
_DONE = Answer("Done.")


class Reader:
    """Looks at the prompt; then searches for the probe's words; then reads the first page of the best hits."""

    def __init__(self, case: Case, path: str) -> None:
        self._case = case
        self._path = path
        self._round = 0
        self.finding: Finding = "out of reach"

    @property
    def has_found_it(self) -> bool:
        return self.finding in ("in view", "one recall away")

    async def post(self, body: bytes) -> Response:
        """Answers as an endpoint would, in the simulator's words."""
        self._round += 1
        request = Request("POST", self._path, query="", headers={}, raw=body)
        answer = self._look(request) if self._round == 1 else self._look_further(request)
        envelope = envelope_for(self._path, query="")
        assert envelope is not None
        turn = Turn(self._round, request.body, answer, Usage(prompt=0), signs_calls=False)
        return Response(200, dumps(envelope.api.whole(turn)))

    def _look(self, request: Request) -> Answer:
        text = reading.whole_text(request)
        if mentions_all(text, self._case.needed):
            self.finding = "in view"
        elif mentions_any(text, self._case.reject):
            self.finding = "stale"  # a model that sees the old answer has no reason to look further
        elif b'"context_search"' in request.raw:
            search = Call("context_search", {"query": self._case.probe})
            return Answer(calls=[search])
        return _DONE

    def _look_further(self, request: Request) -> Answer:
        if mentions_all(reading.whole_text(request), self._case.needed):
            self.finding = "one recall away"
            return _DONE
        hits = reading.search_hits(request)
        if self._round > 2 or not hits:
            return _DONE
        reads = [Call("context_read", {"id": hit}) for hit in hits[:_HITS_READ]]
        return Answer(calls=reads)
