"""Hidden rounds: what the model and we said to each other before the answer that the client saw.

The client never sends them back, so they are stored under that answer and spliced in when its echo arrives. The
provider's cache and any thinking bound to them then still hold.
"""

from collections.abc import Sequence
from functools import reduce

from msgspec import Struct, structs

from tierwise_core.apis.api import Api
from tierwise_core.apis.requests import Edits, Items, kind_of, same_arguments
from tierwise_core.common import format1
from tierwise_core.common.counting import tokens_of
from tierwise_core.common.exact_json import BadJson, loads
from tierwise_core.common.transcript import Call, Role, Text
from tierwise_core.conversation.history import History
from tierwise_core.conversation.view import Bucket, Summary, View
from tierwise_core.steering import self_manage
from tierwise_core.tiers import log


class Rounds(Struct, frozen=True):
    earlier: tuple[bytes, ...]  # answers that called only our tools, and our results
    answer: bytes  # the last one, as the model gave it
    results: tuple[bytes, ...] = ()  # for our calls in it, beside the app's
    log: tuple[str, ...] = ()  # what those calls did, which counts only if the conversation goes on from here
    chosen: tuple[Summary, ...] = ()


def key(api: Api, answer: Items) -> bytes:
    """What a visible answer is known by, however the client echoes it."""
    if calls := api.calls(answer):
        return format1.answer_key_by_calls([(call.id, call.name) for call in calls])
    texts = (part.text for part in api.parts(answer) if isinstance(part, Text))
    return format1.answer_key_by_text("".join(texts))


def sendable(api: Api, answer: Items, stored: bool) -> Items:
    """An answer as the provider will take it back."""
    api.edit(answer, [(call, "{}") for call in api.calls(answer) if not call.free_text and _is_broken(call)])
    if not stored and any(kind_of(item) == "reasoning" and not item.get("encrypted_content") for item in answer):
        kept = (item for item in answer if kind_of(item) != "reasoning")
        return [{name: value for name, value in item.items() if name != "id"} for item in kept]
    return answer


def spliced(history: History, view: View, index: int, rounds: Rounds) -> View:
    """The view with these rounds in place of the echo at `index`."""
    api, end = history.api, index + 1
    chosen = reduce(self_manage.with_choice, rounds.chosen, view.chosen)
    view = structs.replace(view, chosen=chosen, log=log.extended(view.log, rounds.log, is_noted=True))
    answer = api.items(rounds.answer)
    edits = _changed_by_client(api.calls(answer), api.calls(history.items(index)))
    api.edit(answer, edits)
    results = rounds.results
    if results and api.results_share_a_message:
        if end == len(history) or history.info[end].role != "tool":
            return view
        theirs = history.items(end)
        api.blocks(theirs[0])[:0] = api.items(results[0])[0]["content"]
        results, end = (api.pack(theirs),), end + 1
    messages = (*rounds.earlier, api.pack(answer) if edits else rounds.answer, *results)
    roles: tuple[Role, ...] = tuple(api.role(api.items(raw)) for raw in messages)
    return view.with_buckets([Bucket(index, end, "round", 0, tokens(history, messages), messages, roles)])


def tokens(history: History, messages: Sequence[bytes]) -> int:
    return sum(tokens_of(list(history.api.parts(history.api.items(raw))), history.count) for raw in messages)


def _is_broken(call: Call) -> bool:
    try:
        return not isinstance(loads(call.text), dict)
    except BadJson:
        return True


def _changed_by_client(given: Sequence[Call], echoed: Sequence[Call]) -> Edits:
    """An app may correct a call's arguments before it runs it, and its word counts."""
    texts = {call.id: call.text for call in echoed}
    return [
        (call, texts[call.id])
        for call in given
        if len(call.at) > 1 and call.id in texts and same_arguments(call.text) != same_arguments(texts[call.id])
    ]
