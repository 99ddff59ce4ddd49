"""The bytes of the request that goes to the provider. `changes` are top-level fields to set."""

from collections.abc import Sequence

from tierwise_core.apis.body import Body
from tierwise_core.common.exact_json import Json, dumps
from tierwise_core.common.profiles import Profile
from tierwise_core.conversation.citations import Numbering
from tierwise_core.conversation.history import History
from tierwise_core.conversation.markers import marked_messages
from tierwise_core.planner.decision import Decision


def planned(
    history: History,
    decision: Decision,
    changes: Json,
    rounds: Sequence[bytes] = (),
    our_tools: bool = True,
) -> bytes:
    """Writes out a decision's view, followed by the messages of this request's hidden rounds so far."""
    view = decision.view
    markers = decision.markers
    if view.is_empty and not markers.positions(history, view):
        return as_it_came(history.body, changes)
    tools = view.tools_for(history) if our_tools else []
    messages = [*marked_messages(history, view, markers), *rounds]
    if history.has_sources:
        messages = Numbering(history, view, rounds).for_provider(messages)
    return history.body.with_history(messages, changes, [tool.wire for tool in tools])


def without_thinking(body: Body, profile: Profile, changes: Json) -> bytes:
    """Writes the client's own request, less the thinking that was bound to a view of ours. It needs no decision."""
    messages = [body.api.without_thinking(raw, profile) for raw in body.messages]
    return body.with_history(messages, changes)


def as_it_came(body: Body, changes: Json) -> bytes:
    """Returns the client's bytes. New fields go at their end, so that nothing else is respelled."""
    if not changes:
        return body.raw
    if changes.keys() & body.fields.keys():
        return dumps(body.fields | changes)
    without_closing_brace = body.raw.rstrip()[:-1]
    return without_closing_brace + b"," + dumps(changes)[1:]
