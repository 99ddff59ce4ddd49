"""The bytes of the request that goes to the provider. `changes` are top-level fields to set."""

from collections.abc import Sequence

from tierwise_core.apis.body import Body
from tierwise_core.common.exact_json import Json, dumps
from tierwise_core.common.profiles import Profile
from tierwise_core.conversation.history import History
from tierwise_core.conversation.markers import marked_messages
from tierwise_core.planner.situation import Plan


def planned(history: History, plan: Plan, changes: Json, rounds: Sequence[bytes] = (), our_tools: bool = True) -> bytes:
    """`rounds` are the messages of this request's hidden rounds so far."""
    assert plan.marking is not None
    view = plan.state.view
    if view.is_empty and not (plan.marking.field and plan.marking.needs_end):
        return as_it_came(history.body, changes)
    tools = [tool.wire for tool in view.tools_for(history)] if our_tools else []
    return history.body.with_history([*marked_messages(history, view, plan.marking), *rounds], changes, tools)


def without_thinking(body: Body, profile: Profile, changes: Json) -> bytes:
    """The client's own request, less the thinking that was bound to a history of ours. Needs no plan to work."""
    return body.with_history([body.api.without_thinking(raw, profile) for raw in body.messages], changes)


def as_it_came(body: Body, changes: Json) -> bytes:
    if not changes:
        return body.raw
    if changes.keys() & body.fields.keys():
        return dumps(body.fields | changes)
    return b"%b,%b" % (body.raw.rstrip()[:-1], dumps(changes)[1:])
