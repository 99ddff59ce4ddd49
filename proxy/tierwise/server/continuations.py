"""Lets a client go on from an answer's id, though the provider has stored that answer with our calls in it.

A stream that has shown part of a hidden round has that round's id, and only the last round leads on. An answer that
calls our tools beside the app's needs our results too. Both are remembered in this process only.
"""

from typing import NamedTuple

from tierwise.engine.messages import Reply
from tierwise_core.apis.body import Body
from tierwise_core.common.caches import BoundedCache

_CAPACITY = 16 * 2**20  # bytes
_ENTRY_BYTES = 500  # about what one takes, without its results


class _Continuation(NamedTuple):
    last_id: str
    results: tuple[bytes, ...]


class Continuations:
    def __init__(self) -> None:
        self._known: BoundedCache[tuple[str, str], _Continuation] = BoundedCache(_CAPACITY)  # by tenant and id

    def remember(self, tenant: str, reply: Reply) -> None:
        body = reply.progress.body
        hidden = reply.progress.hidden
        if not (hidden.messages or hidden.last_results):
            return
        if body.api.continuing_field is None or not body.may_be_stored:
            return
        ids = [str(each.get("id")) for each in hidden.replies]
        continuation = _Continuation(ids[-1], hidden.last_results)
        weight = _ENTRY_BYTES + sum(map(len, hidden.last_results))
        for each in ids if hidden.last_results else ids[:-1]:
            self._known.put((tenant, each), continuation, weight)

    def followed(self, tenant: str, body: Body) -> Body:
        """Returns a request as the provider needs it, which is the same one unless it goes on from such an answer."""
        field = body.api.continuing_field
        if field is None or field not in body.fields:
            return body
        found = self._known.get((tenant, str(body.value(field))))
        if found is None:
            return body
        return Body(body.api, body.with_history([*found.results, *body.messages], {field: found.last_id}))
