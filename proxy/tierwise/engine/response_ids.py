"""Says what to store of a response's ids, so that a later request can go on from it or refer to its items."""

from tierwise.archive.tables.responses import Record
from tierwise.engine.chains import Chain, Chains, Found
from tierwise.engine.progress import Progress
from tierwise_core.apis.api import Api
from tierwise_core.apis.messages import Items
from tierwise_core.apis.responses import stored
from tierwise_core.common.exact_json import Json
from tierwise_core.common.format2 import Detour
from tierwise_core.common.transcript import Outcome

_NO_RESULT = Outcome("[tierwise: the result of this call is no longer available]", failed=True)


def record_of(progress: Progress, reply: Json) -> Record | None:
    """Returns what to store of a response's ids, or None if the provider doesn't keep the response."""
    body = progress.body
    if progress.request.purpose != "answer" or not stored.is_stored(body, reply):
        return None
    rounds = progress.hidden.replies
    ids = [reply["id"]]
    if body.streams:  # a stream keeps the id of the first round that showed anything
        ids += filter(stored.is_id, (each.get("id") for each in rounds))
    ids = list(dict.fromkeys(ids))

    rebuilt = progress.rebuilt
    is_command = stored.is_own(reply["id"]) and not rounds
    detour = _around_command(progress) if is_command else _to_last_round(body.api, rounds, reply, ids)
    return Record(
        tenant=progress.request.stored_scope.tenant,
        ids=tuple(ids),
        previous=rebuilt.previous,
        is_rebuildable=not rebuilt.has_unknown and not stored.has_template(body),
        is_held=progress.is_unedited and len(rounds) <= 1 and detour is None,
        is_pending=stored.is_under_way(reply),
        detour=detour,
        reasoning_tokens=stored.reasoning_tokens(reply),
    )


def remember(chains: Chains, progress: Progress, record: Record, answers: list[Items], is_stored: bool) -> None:
    body = progress.body
    chain = None
    if record.is_rebuildable and not record.is_pending:
        answer = body.api.messages_of(answers[0]) if answers else []
        chain = Chain(body.head, [*body.messages, *answer], progress.rebuilt.unseen)
    found = Found(chain, record.is_held, record.detour)
    chains.remember(progress.request.stored_scope, record.ids, found, len(body.raw), is_stored)


def reply_to_command(progress: Progress, reply: Json) -> Json:
    """Gives our reply an id that leads back into the provider's chain, if the model would miss nothing there."""
    previous = progress.rebuilt.previous
    if previous is None or _around_command(progress) is None:
        return reply
    return stored.going_on_from(reply, previous)


def _around_command(progress: Progress) -> Detour | None:
    """Leads to the response before a command, unless the client has sent more than the command."""
    rebuilt = progress.rebuilt
    before = stored.previous_id(rebuilt.given)
    if before is None or not rebuilt.adds_one_message:
        return None
    return Detour(before, tuple(map(bytes, rebuilt.given.messages[:-1])))


def _to_last_round(api: Api, rounds: tuple[Json, ...], shown: Json, ids: list[str]) -> Detour | None:
    """Leads to the provider's last round, if the client has another id or lacks some of its calls."""
    theirs = [each for each in rounds if stored.is_id(each.get("id")) and not stored.is_own(each["id"])]
    if not theirs:
        return None
    last = theirs[-1]
    seen = {call.id for answer in api.answers(shown) for call in api.calls(answer)}
    results = []
    for answer in api.answers(last):
        outcomes = [(call.id, _NO_RESULT) for call in api.calls(answer) if call.id not in seen]
        results += [api.pack([result]) for result in api.results(answer, outcomes)]
    if ids == [last["id"]] and not results:
        return None
    return Detour(last["id"], tuple(results))
