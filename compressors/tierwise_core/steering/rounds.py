"""Hidden rounds: what the model and we said to each other before the answer that the client saw.

The client never sends them back, so they are stored under that answer and spliced in when its echo arrives. The
provider's cache and any thinking bound to them then still hold.
"""

from collections.abc import Sequence

from msgspec import Struct, structs

from tierwise_core.apis.api import Api
from tierwise_core.apis.blocks import kind_of
from tierwise_core.apis.canonical import same_arguments
from tierwise_core.apis.messages import Items
from tierwise_core.apis.requests import Edits
from tierwise_core.common import format1
from tierwise_core.common.counting import tokens_of
from tierwise_core.common.exact_json import BadJson, dumps, loads
from tierwise_core.common.transcript import Call, Text
from tierwise_core.conversation.history import History
from tierwise_core.conversation.view import Bucket, Summary, View
from tierwise_core.steering import self_manage
from tierwise_core.tiers import log


class Rounds(Struct, frozen=True):
    """All the messages that one visible answer stands for."""

    earlier: tuple[bytes, ...]  # answers that called only our tools, and our results
    answer: bytes  # the last one, as the model gave it
    results: tuple[bytes, ...] = ()  # for our calls in it, beside the app's
    log: tuple[str, ...] = ()  # what those calls did, which counts only if the conversation goes on from here
    chosen: tuple[Summary, ...] = ()


def key(api: Api, answer: Items) -> bytes:
    """Returns the hash that a visible answer is known by, however the client echoes it."""
    calls = api.calls(answer)
    if calls:
        return _key_by_calls(calls)
    texts = [part.text for part in api.parts(answer) if isinstance(part, Text)]
    return format1.answer_key_by_text("".join(texts))


def is_echo(api: Api, echo: Items, of_key: bytes) -> bool:
    """Tells whether a message is the answer with a key. A client may make up ids for calls that came without any."""
    if key(api, echo) == of_key:
        return True
    without_ids = [call._replace(by_place=True) for call in api.calls(echo)] if api.pairs_by_name else []
    return bool(without_ids) and _key_by_calls(without_ids) == of_key


def sendable(api: Api, answer: Items, stored: bool) -> Items:
    """Mends an answer so that the provider will take it back. `stored` says that the provider keeps its items."""
    repairs = [(call, "{}") for call in api.calls(answer) if _is_broken(call)]
    api.edit(answer, repairs)
    if stored or not _has_unsealed_reasoning(answer):
        return answer
    # The provider can't look up that reasoning, and the ids of the other items would tie them to it.
    kept = []
    for item in answer:
        if kind_of(item) != "reasoning":
            copy = dict(item)
            copy.pop("id", None)
            kept.append(copy)
    return kept


def reminders(history: History) -> list[bytes]:
    """Returns the system messages in force that our results would end, and that must therefore follow them again."""
    api = history.api
    found: list[bytes] = []
    for index in reversed(range(len(history))):
        role = history.info[index].role
        if role in ("user", "tool"):
            break
        if role == "system" and api.is_turn_scoped(history.items(index)):
            found.insert(0, api.pack(history.items(index)))
    return found


def spliced(history: History, view: View, index: int, rounds: Rounds) -> View:
    """Returns the view with these rounds in place of the client's echo of their answer, which is at `index`."""
    api = history.api
    view = _with_effects(view, rounds)
    answer = _answer_as_run(history, index, rounds.answer)
    results = rounds.results
    end = index + 1
    if results and api.results_share_a_message:
        if end == len(history) or history.info[end].role != "tool":
            return view
        results = (_joined_results(history, end, answer, results[0]),)
        end += 1
    messages = (*rounds.earlier, answer, *results)
    roles = tuple(api.role(api.items(raw)) for raw in messages)
    size = tokens(history, messages)
    bucket = Bucket(index, end, "round", tier=0, tokens=size, messages=messages, roles=roles)
    return view.with_buckets([bucket])


def tokens(history: History, messages: Sequence[bytes]) -> int:
    """Counts the tokens of messages that are not in the history."""
    api = history.api
    total = 0
    for raw in messages:
        parts = list(api.parts(api.items(raw)))
        total += tokens_of(parts, history.count)
    return total


def _key_by_calls(calls: Sequence[Call]) -> bytes:
    return format1.answer_key_by_calls([(_identity(call), call.name) for call in calls])


def _identity(call: Call) -> str:
    """Without an id, only its arguments tell a call from that of another answer to the same request."""
    return dumps(same_arguments(call.text), sort=True).decode() if call.by_place else call.id


def _is_broken(call: Call) -> bool:
    """Says whether a call's arguments should be a JSON object, and are not."""
    if call.free_text:
        return False
    try:
        return not isinstance(loads(call.text), dict)
    except BadJson:
        return True


def _has_unsealed_reasoning(answer: Items) -> bool:
    reasoning = [item for item in answer if kind_of(item) == "reasoning"]
    return not all(item.get("encrypted_content") for item in reasoning)


def _with_effects(view: View, rounds: Rounds) -> View:
    """Adds the summaries and the log entries that the model wrote in these rounds."""
    chosen = view.chosen
    for choice in rounds.chosen:
        chosen = self_manage.with_choice(chosen, choice)
    entries = log.extended(view.log, rounds.log, is_noted=True)
    return structs.replace(view, chosen=chosen, log=entries)


def _answer_as_run(history: History, index: int, given: bytes) -> bytes:
    """Returns the model's answer with the ids and arguments of the client's echo, since an app may correct a call."""
    api = history.api
    answer = api.items(given)
    echo = history.items(index)
    has_new_ids = api.take_ids(answer, echo)
    edits = _changed_by_client(api.calls(answer), api.calls(echo))
    if not edits and not has_new_ids:
        return given
    api.edit(answer, edits)
    return api.pack(answer)


def _changed_by_client(given: Sequence[Call], echoed: Sequence[Call]) -> Edits:
    echoed_arguments = {call.id: call.text for call in echoed if call.id}  # some servers give no ids
    edits = []
    for call in given:
        has_editable_arguments = len(call.at) > 1
        arguments = echoed_arguments.get(call.id)
        if arguments is None or not has_editable_arguments:
            continue
        if same_arguments(arguments) != same_arguments(call.text):
            edits.append((call, arguments))
    return edits


def _joined_results(history: History, index: int, answer: bytes, ours: bytes) -> bytes:
    """Adds our results to the app's, in the app's message at `index`."""
    api = history.api
    items = history.items(index)
    api.join_results(api.items(answer), api.items(ours), items)
    return api.pack(items)
