"""One request's hidden rounds: while the model calls only our tools, we answer it and ask again."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from tierwise.archive.tables.attachments import Attachment
from tierwise.archive.tables.conversion import pack_rounds
from tierwise.engine.parts import Parts
from tierwise.engine.toolbox import Toolbox, ToolUse
from tierwise.engine.turn import Turn
from tierwise_core.apis.api import Api
from tierwise_core.apis.messages import Items
from tierwise_core.common.exact_json import Json
from tierwise_core.common.transcript import REPLY_PREFIX, Call, Text
from tierwise_core.planner import outgoing
from tierwise_core.recall.guard import Guard
from tierwise_core.steering import rounds

MOST_ROUNDS = 6  # then one in which the model is told so, and one in which it can't call our tools
_NO_ANSWER = f"{REPLY_PREFIX} The model kept making calls that could not be passed on. Please ask it to continue."


@dataclass(frozen=True)
class HiddenRounds:
    """The rounds of a request so far."""

    replies: tuple[Json, ...] = ()  # the provider's, one for each round
    messages: tuple[bytes, ...] = ()  # the answers that called only our tools, and our results
    last_answer: Items = field(default_factory=list)
    last_results: tuple[bytes, ...] = ()  # for our calls in it, beside the app's
    goes_on: bool = False  # the model has our results, and must be asked again
    use: ToolUse = field(default_factory=ToolUse)

    @property
    def is_over_limit(self) -> bool:
        return len(self.replies) > MOST_ROUNDS


def request_body(turn: Turn, hidden: HiddenRounds, changes: Json) -> bytes:
    """Writes the next round's request. After too many rounds, the model can't call our tools."""
    history = turn.history
    our_tools = True
    if hidden.is_over_limit:
        no_calls = {} if history.body.forces else history.api.no_calls(history.body.value)
        changes = changes | no_calls
        our_tools = bool(no_calls)
    return outgoing.planned(history, turn.decision, changes, hidden.messages, our_tools)


def without_thinking(turn: Turn, hidden: HiddenRounds) -> HiddenRounds:
    """Drops thinking that was bound to the old view, for a request that has been planned again."""
    api = turn.history.api
    messages = tuple(api.without_thinking(raw, turn.policy.profile) for raw in hidden.messages)
    return replace(hidden, messages=messages)


async def after_reply(parts: Parts, turn: Turn, screen: Guard, hidden: HiddenRounds, reply: Json) -> HiddenRounds:
    """Takes a round's reply, and answers the calls in it that are ours."""
    api = turn.history.api
    if api.citations and turn.history.has_sources:
        reply = api.citations.renumbered(reply, screen.cited)
    answers = api.answers(reply)
    answer = answers[0] if len(answers) == 1 else []
    replies = (*hidden.replies, reply)
    hidden = replace(hidden, replies=replies, last_answer=answer, goes_on=False)
    calls = api.calls(answer) if answer else []
    ours = _ours(calls, screen)
    if not ours:
        return hidden

    only_ours = len(ours) == len(calls)
    if only_ours and _must_end(turn, hidden):
        visible = api.answers(api.shown([reply], screen))
        return replace(hidden, last_answer=visible[0] if visible else [])

    toolbox = Toolbox(parts, turn, screen, hidden.use, is_closed=hidden.is_over_limit)
    results = await _results(api, toolbox, answer, ours)
    if not only_ours:
        return replace(hidden, last_results=results, use=toolbox.use)
    messages = (*hidden.messages, _sendable(turn, answer), *results, *rounds.reminders(turn.history))
    return replace(hidden, messages=messages, goes_on=True, use=toolbox.use)


def with_last_word(turn: Turn, screen: Guard, hidden: HiddenRounds) -> HiddenRounds:
    """Adds a reply of our own as the last round, if hiding the model's last calls has left the client nothing.

    An answer that is empty for any other reason, or that says why it ended, is the client's to judge.
    """
    api = turn.history.api
    last = hidden.replies[-1]
    if api.is_cut_short(last) or not _hides_anything(api, screen, last):
        return hidden
    shown = api.shown(hidden.replies, screen)
    for answer in api.answers(shown):
        if _has_text(api, answer) or api.calls(answer):
            return hidden

    usage = api.usage(last)
    prompt_tokens = usage.prompt if usage else 0
    model = turn.history.body.model
    reply = api.own_reply(_NO_ANSWER, secrets.token_hex(12), model, prompt_tokens)
    answer = api.say("assistant", _NO_ANSWER, turn.policy.profile)
    return replace(hidden, replies=(*hidden.replies, reply), last_answer=answer)


def attachment(turn: Turn, hidden: HiddenRounds, visible: list[Items]) -> Attachment | None:
    """Returns what to splice in when the client sends the visible answer back."""
    had_rounds = hidden.messages or hidden.last_results
    if not had_rounds or not hidden.last_answer or len(visible) != 1:
        return None
    answer = _sendable(turn, hidden.last_answer)
    use = hidden.use
    record = rounds.Rounds(hidden.messages, answer, hidden.last_results, use.log, use.chosen)
    key = rounds.key(turn.history.api, visible[0])
    return Attachment(turn.branch.nodes[-1], "rounds", key, pack_rounds(record))


def _ours(calls: Sequence[Call], screen: Guard) -> list[Call]:
    return [call for call in calls if screen.hides(call.name, call.text)]


async def _results(api: Api, toolbox: Toolbox, answer: Items, calls: Sequence[Call]) -> tuple[bytes, ...]:
    """Runs some of an answer's calls in turn, and writes their results as messages."""
    outcomes = []
    for call in calls:
        outcome = await toolbox.answer(call)
        outcomes.append((call.id, outcome))
    results = api.results(answer, outcomes)
    return tuple(api.pack([result]) for result in results)


def _must_end(turn: Turn, hidden: HiddenRounds) -> bool:
    if len(hidden.replies) > MOST_ROUNDS + 1 or turn.history.api.is_refused(hidden.replies[-1]):
        return True
    # Under a JSON format, a second text would spoil the first.
    return turn.history.body.wants_json and _has_text(turn.history.api, hidden.last_answer)


def _hides_anything(api: Api, screen: Guard, reply: Json) -> bool:
    return any(_ours(api.calls(answer), screen) for answer in api.answers(reply))


def _sendable(turn: Turn, answer: Items) -> bytes:
    api = turn.history.api
    copy = api.items(api.pack(answer))
    return api.pack(rounds.sendable(api, copy, turn.history.body.may_be_stored))


def _has_text(api: Api, answer: Items) -> bool:
    return any(isinstance(part, Text) and part.text.strip() for part in api.parts(answer))
