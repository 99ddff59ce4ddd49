"""How far a request has come, and what the engine hands back: a body for the provider, or the client's reply."""

from dataclasses import dataclass, field, replace
from typing import Any

from msgspec import structs

from tierwise.engine.hidden_rounds import HiddenRounds
from tierwise.engine.posts import Post
from tierwise.engine.rebuilding import Rebuilt
from tierwise.engine.request import Request
from tierwise.engine.turn import Turn
from tierwise_core.apis.body import Body
from tierwise_core.apis.refusals import Cause
from tierwise_core.common.exact_json import Json
from tierwise_core.common.lessons import Lesson, Remedy
from tierwise_core.common.policy import Policy
from tierwise_core.common.unsaved import Unsaved
from tierwise_core.common.usage import Usage
from tierwise_core.conversation.view import Tool
from tierwise_core.planner.accounting import Bill
from tierwise_core.planner.decision import Decision
from tierwise_core.recall.guard import Guard


@dataclass(frozen=True)
class Trial:
    """A remedy that the provider has yet to accept."""

    cause: Cause  # of the refusal before it
    lesson: Lesson | None  # to remember if it works


@dataclass(frozen=True)
class Progress:
    """How far a request has come. The engine keeps nothing of a request but this."""

    request: Request
    rebuilt: Rebuilt
    policy: Policy
    turn: Turn | None = None  # None if the request is passed on unplanned
    failed: bool = False  # it is unplanned because of a fault of ours
    unsaved: Unsaved | None = None  # why it is unplanned, if there is a history that we can't work on
    retried: tuple[Remedy, ...] = ()  # the remedies that have been tried
    refused: tuple[int, ...] = ()  # hashes of the bodies that the provider has refused
    trial: Trial | None = None
    withdrawn: tuple[Tool, ...] = ()  # our tools in hidden rounds that were given up, whose calls must stay hidden
    posts: tuple[Post, ...] = ()  # that have ended
    hidden: HiddenRounds = field(default_factory=HiddenRounds)
    goes_as_given: bool = False  # the provider has refused even the whole history that we rebuilt
    is_unedited: bool = False  # the last body has the provider read the client's whole history, and nothing else

    @property
    def body(self) -> Body:
        """The client's request, with what it has left of its history at the provider."""
        return self.rebuilt.whole

    @property
    def usages(self) -> list[Usage]:
        """The usages of its rounds so far."""
        return [post.usage for post in self.posts if post.usage and not post.remedy]

    @property
    def wasted(self) -> list[Usage]:
        """The usages of the tries that ended in an error, and were made again."""
        return [post.usage for post in self.posts if post.usage and post.remedy]

    def with_last_post(self, **changes: Any) -> "Progress":
        return replace(self, posts=(*self.posts[:-1], self.posts[-1]._replace(**changes)))

    @property
    def decision(self) -> Decision | None:
        return self.turn.decision if self.turn else None

    @property
    def action(self) -> str:
        if self.turn:
            return self.turn.decision.action
        return "fail-open" if self.failed else "passed"

    @property
    def label(self) -> str | None:
        return self.policy.label

    @property
    def conversation(self) -> str | None:
        entry = self.turn and self.turn.entry
        return entry.conversation if entry else None

    @property
    def goes_without_thinking(self) -> bool:
        """Whether the client's own request, if that is what goes out, has lost its thinking."""
        steps = [step for step in self.retried if step in ("thinking", "original")]
        return steps[-1:] == ["thinking"]

    @property
    def keeps_providers_copy(self) -> bool:
        """Whether to go on from what the provider has stored, when the history is to go out unchanged.

        If that is a view of ours, the whole history goes in its place, unless that has just been refused too.
        """
        decision = self.decision
        if self.rebuilt.is_held or decision is None:
            return True
        return bool(decision.state.unedited_until) and not self.retried

    @property
    def fallbacks(self) -> list[Remedy]:
        """What the request goes without, because of a refusal of its own or of an earlier request."""
        decision = self.decision
        if "original" in self.retried or (decision and decision.state.unedited_until):
            return ["original"]
        lessons = self.policy.lessons
        steps: list[Remedy] = []
        if decision and decision.sends_view and "markers" in lessons:
            steps.append("markers")
        if decision and decision.view.buckets and not decision.view.tools and "tools" in lessons:
            steps.append("tools")
        if self.body.streams and "usage_option" in lessons and self.body.usage_option:
            steps.append("usage_option")
        return steps

    @property
    def screen(self) -> Guard | None:
        """The guard that hides our calls from the client and renumbers citations, if the answer may need either."""
        turn = self.turn
        if turn and self.hidden.replies and not turn.decision.view.tools:
            return Guard(turn.history, structs.replace(turn.decision.view, tools=self.withdrawn), self.hidden.messages)
        if turn is None or not turn.decision.sends_view or self.request.purpose != "answer":
            return None
        history = turn.history
        if turn.decision.view.is_empty or not (history.preamble.tool_names or history.has_sources):
            return None
        return Guard(history, turn.decision.view, self.hidden.messages)


@dataclass(frozen=True)
class _Step:
    progress: Progress = field(repr=False)

    @property
    def action(self) -> str:
        """What was done to the request, as in the header x-tierwise-action."""
        return self.progress.action

    @property
    def conversation(self) -> str | None:
        """The conversation's id in the archive, if the request was stored."""
        return self.progress.conversation

    @property
    def decision(self) -> Decision | None:
        return self.progress.decision


@dataclass(frozen=True)
class Send(_Step):
    """A body to post to the provider. Its answer goes to `Engine.answered`, and a refusal to `Engine.refused`."""

    body: bytes = field(repr=False)
    asks_for_usage: bool = False  # the client didn't, so its stream must not show any

    @property
    def is_clients_own(self) -> bool:
        rebuilt = self.progress.rebuilt
        return self.body is rebuilt.whole.raw or self.body is rebuilt.given.raw


@dataclass(frozen=True)
class Reply(_Step):
    """The response for the client, in the API's own shape and without our hidden rounds."""

    body: Json
    bill: Bill | None = None  # None if the provider reported no usage
    last_word: Json | None = None  # a part of `body` that we wrote, and that a stream has yet to carry
