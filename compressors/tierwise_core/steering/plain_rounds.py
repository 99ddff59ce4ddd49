"""Hidden rounds for a server that won't take back what it has written itself, such as its own call ids."""

from collections.abc import Sequence

from tierwise_core.conversation.history import History
from tierwise_core.conversation.view import View


def plain(history: History, view: View, messages: Sequence[bytes]) -> tuple[bytes, ...]:
    """Writes messages in their API's plainest form. Calls to the app's tools keep their ids, which the app knows."""
    api = history.api
    parsed = [api.items(raw) for raw in messages]
    our_tools = {tool.name for tool in view.tools_for(history)}
    our_calls = set()
    for items in parsed:
        our_calls |= {call.id for call in api.calls(items) if call.name in our_tools}

    written = []
    for raw, items in zip(messages, parsed, strict=True):
        plainer = api.plainest(api.items(raw), our_calls)
        written.append(raw if plainer == items else api.pack(plainer))
    return tuple(written)
