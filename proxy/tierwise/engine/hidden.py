"""One request's hidden rounds: while the model calls only our tools, we answer it and ask again."""

import secrets

from tierwise.archive import conversion
from tierwise.archive.attachments import Attachment
from tierwise.engine.services import Services
from tierwise.engine.toolbox import Toolbox
from tierwise.engine.turn import Turn
from tierwise_core.apis.requests import Items
from tierwise_core.common.exact_json import Json
from tierwise_core.common.transcript import REPLY_PREFIX, Text
from tierwise_core.planner import outgoing
from tierwise_core.recall.guard import Guard
from tierwise_core.steering import rounds

MOST_ROUNDS = 6  # then one in which the model is told so, and one in which it can't call our tools
_NO_ANSWER = f"{REPLY_PREFIX} The model kept making calls that could not be passed on. Please ask it to continue."


class HiddenRounds:
    def __init__(self, services: Services, turn: Turn) -> None:
        self._toolbox = Toolbox(services, turn)
        self._history, self._api = turn.history, turn.history.api
        self._spelling = self._api
        self.guard = Guard(turn.history, turn.plan.state.view)
        self.replies: list[Json] = []
        self._messages: list[bytes] = []  # of the finished rounds
        self._last: Items = []
        self._results: tuple[bytes, ...] = ()

    @property
    def tokens(self) -> int:
        return rounds.tokens(self._history, self._messages)

    def follow(self, turn: Turn) -> None:
        """The request has been planned again, so thinking that was bound to the old view must go."""
        self._toolbox.turn, self.guard = turn, Guard(turn.history, turn.plan.state.view)
        self._messages = [self._api.without_thinking(raw, turn.profile) for raw in self._messages]

    def request(self, changes: Json) -> bytes:
        is_last, forced = len(self.replies) > MOST_ROUNDS, self._history.body.forces
        if is_last and not forced:
            changes = changes | {"tool_choice": self._api.no_tools}
        plan = self._toolbox.turn.plan
        return outgoing.planned(self._history, plan, changes, self._messages, our_tools=not (is_last and forced))

    async def goes_on(self, reply: Json) -> bool:
        """Takes a round's reply, and says whether to ask the model again."""
        api, guard = self._api, self.guard
        self.replies.append(reply)
        answers = self._spelling.answers(reply)
        self._last = answers[0] if len(answers) == 1 else []
        calls = api.calls(self._last) if self._last else []
        if not (ours := [call for call in calls if guard.hides(call.name, call.text)]):
            return False
        alone = len(ours) == len(calls)
        # Under a JSON format, a second text would spoil the first.
        if alone and (
            len(self.replies) > MOST_ROUNDS + 1 or (self._history.body.wants_json and self._says(self._last))
        ):
            self._last = next(iter(self._spelling.answers(self._spelling.shown([reply], guard))), [])
            return False
        outcomes = [
            (call.id, await self._toolbox.answer(call, guard, len(self.replies) > MOST_ROUNDS)) for call in ours
        ]
        results = tuple(api.pack([result]) for result in api.results(self._last, outcomes))
        if alone:
            self._messages += [self._sendable(self._last), *results]
        else:
            self._results = results
        return alone

    def last_word(self) -> Json | None:
        """A reply of our own, if hiding has left the client nothing."""
        if self.is_plain or any(map(self._is_an_answer, self._spelling.answers(self.shown()))):
            return None
        usage, model = self._spelling.usage(self.replies[-1]), self._history.body.model
        reply = self._spelling.own_reply(_NO_ANSWER, secrets.token_hex(12), model, usage.prompt if usage else 0)
        self.replies.append(reply)
        self._last = self._api.say("assistant", _NO_ANSWER, self._toolbox.turn.profile)
        return reply

    @property
    def is_plain(self) -> bool:
        """Whether there was one round, with nothing to hide."""
        calls = (call for answer in self._spelling.answers(self.replies[0]) for call in self._api.calls(answer))
        return len(self.replies) == 1 and not any(self.guard.hides(call.name, call.text) for call in calls)

    def shown(self) -> Json:
        return self._spelling.shown(self.replies, self.guard)

    def attachment(self, visible: list[Items]) -> Attachment | None:
        """What to splice in when the client sends this answer back."""
        if not (self._messages or self._results) or not self._last or len(visible) != 1:
            return None
        managed = self._toolbox.managed
        record = rounds.Rounds(
            tuple(self._messages), self._sendable(self._last), self._results, managed.log, managed.chosen
        )
        node = self._toolbox.turn.branch.nodes[-1]
        return Attachment(node, "rounds", rounds.key(self._api, visible[0]), conversion.pack_rounds(record))

    def _sendable(self, answer: Items) -> bytes:
        copy = self._api.items(self._api.pack(answer))
        return self._api.pack(rounds.sendable(self._api, copy, self._history.body.value("store") is not False))

    def _says(self, answer: Items) -> bool:
        return any(isinstance(part, Text) and part.text.strip() for part in self._api.parts(answer))

    def _is_an_answer(self, answer: Items) -> bool:
        return self._says(answer) or bool(self._api.calls(answer))
