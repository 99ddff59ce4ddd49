"""One request, with its place in its conversation and the decision for it."""

from dataclasses import dataclass, field

from tierwise.archive.store import Branch, Entry
from tierwise.archive.tables.holdout_groups import UNDRAWN, Group
from tierwise.jobs.side_calls import SideModel
from tierwise.steering.summaries import Subject
from tierwise_core.common.policy import Policy
from tierwise_core.conversation.history import History
from tierwise_core.conversation.view import View
from tierwise_core.planner.decision import Decision


@dataclass(frozen=True)
class Arrival:
    """A request that has been read, and not yet planned."""

    branch: Branch
    policy: Policy
    side_model: SideModel
    group: Group = field(default=UNDRAWN, kw_only=True)

    @property
    def history(self) -> History:
        return self.branch.history

    def to_summarise(self, view: View) -> Subject:
        return Subject(self.branch, view, self.policy, self.side_model)

    def decided(self, decision: Decision, entry: Entry | None = None) -> "Turn":
        return Turn(self.branch, self.policy, self.side_model, decision, entry, group=self.group)


@dataclass(frozen=True)
class Turn(Arrival):
    decision: Decision
    entry: Entry | None  # None if the request is not stored
