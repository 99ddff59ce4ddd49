"""Makes a request whole that leaves some of its history with the provider. From then on it is like any other."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from msgspec import Raw

from tierwise.common.scope import Scope
from tierwise.engine.chains import Chain, Chains, Found
from tierwise.engine.parts import Parts
from tierwise.engine.references import References
from tierwise_core.apis.body import Body
from tierwise_core.apis.responses import stored
from tierwise_core.common.exact_json import Json
from tierwise_core.common.format2 import Detour
from tierwise_core.conversation.history import History


@dataclass(frozen=True)
class Rebuilt:
    """A request in two forms. They are one and the same if there was nothing to rebuild, or no way to."""

    whole: Body
    given: Body  # the client's own, changed only where it names something that the provider can't go on from
    is_held: bool = True  # the provider reads the same in both; otherwise it has a view of ours
    previous: str | None = None  # the id that the client goes on from
    adds_one_message: bool = False  # to the chain
    unseen: Mapping[int, int] = field(default_factory=dict)  # tokens of reasoning that only the provider has
    has_unknown: bool = False  # some references are left
    is_opaque: bool = False  # all are
    failed: bool = False
    conversation: str | None = None  # of the response that the client goes on from

    @property
    def restored(self) -> Json:
        """The fields that a response must repeat as the client gave them, whatever we have sent."""
        return {stored.PREVIOUS: self.previous} if self.previous else {}


class Rebuilder:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self.chains = Chains(parts)
        self.references = References(parts)

    async def with_chain(self, scope: Scope, body: Body) -> Rebuilt:
        """Puts the history that a request goes on from before its own messages, if we have all of it."""
        previous = stored.previous_id(body)
        if previous is None:
            return Rebuilt(body, body)
        found = await self._find(scope, body, previous)
        given = _by_detour(body, found.detour) if found.detour else body
        if found.chain is None or stored.has_template(body):
            return Rebuilt(given, given, previous=previous, failed=found.failed)

        _, earlier, unseen = found.chain
        whole = after_chain(found.chain, body)
        if stored.is_own(previous) and found.detour is None:  # the provider has nothing to go on from
            return Rebuilt(whole, whole, previous=previous, unseen=unseen, conversation=found.conversation)
        adds_one_message = len(whole.messages) == len(earlier) + 1
        return Rebuilt(whole, given, found.is_held, previous, adds_one_message, unseen, conversation=found.conversation)

    async def read(self, scope: Scope, rebuilt: Rebuilt) -> tuple[Rebuilt, History]:
        """Reads a request's history, with the items that it refers to."""
        reading = self._parts.reading
        history = await reading.history(rebuilt.whole)
        if any(message.refers for message in history.info):
            rebuilt = await self._with_items(scope, rebuilt, history)
            history = await reading.history(rebuilt.whole)
        return rebuilt, history.heavier_by(rebuilt.unseen)

    async def _find(self, scope: Scope, body: Body, previous: str) -> Found:
        found = await self.chains.find(body.api, scope, previous)
        before = stored.id_before(previous)
        if found.chain or found.detour or before is None:
            return found
        # The model never sees a command or our reply, so it loses nothing if we go on from before them.
        found = await self.chains.find(body.api, scope, before)
        return found._replace(detour=found.detour or Detour(before))

    async def _with_items(self, scope: Scope, rebuilt: Rebuilt, history: History) -> Rebuilt:
        resolved = await self.references.resolved(scope, history)
        given = rebuilt.given
        if resolved.own:
            given = given.with_messages([resolved.own.get(bytes(raw), raw) for raw in given.messages])
        return replace(
            rebuilt,
            whole=rebuilt.whole.with_messages(resolved.messages),
            given=given,
            unseen={**rebuilt.unseen, **resolved.unseen},
            has_unknown=bool(resolved.unknown),
            is_opaque=bool(resolved.unknown) and resolved.newest is None,
        )


def after_chain(chain: Chain, body: Body) -> Body:
    return body.without(stored.PREVIOUS).with_messages([*chain.messages, *body.head, *body.messages], chain.head)


def _by_detour(body: Body, detour: Detour) -> Body:
    """Goes on from the response that the provider has, with results for the calls in it that the client never saw."""
    entries = [*detour.results, *body.head, *body.messages]
    history = Raw(b"[%b]" % b",".join(entries))
    return Body(body.api, body.with_history([], {stored.PREVIOUS: detour.response, body.api.history_field: history}))
