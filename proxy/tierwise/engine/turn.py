"""One request, with its place in its conversation and the plan for it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from tierwise.archive.store import Branch, Entry
from tierwise.jobs.side_calls import Line
from tierwise_core.common.profiles import Profile
from tierwise_core.conversation.history import History
from tierwise_core.planner.situation import Plan

Mode = Literal["on", "off", "shadow"]


@dataclass(frozen=True)
class Arrival:
    branch: Branch
    profile: Profile
    mode: Mode
    line: Callable[[], Line]  # for side calls

    @property
    def history(self) -> History:
        return self.branch.history

    def planned(self, plan: Plan, failed: bool = False, reply: str | None = None) -> "Turn":
        return Turn(self.branch, self.profile, self.mode, self.line, plan, None, failed, reply)


@dataclass(frozen=True)
class Turn(Arrival):
    plan: Plan
    entry: Entry | None  # None if the request is not stored
    failed: bool  # we could not plan or store, and go on with the last view
    reply: str | None = None  # to a command; the model is not asked

    @property
    def applies(self) -> bool:
        """Whether the plan is what we send."""
        return self.mode == "on" and self.plan.marking is not None

    @property
    def is_screened(self) -> bool:
        """Whether the answer may hold calls that the client must not see."""
        return self.applies and bool(self.history.preamble.tool_names) and not self.plan.state.view.is_empty

    @property
    def action(self) -> str:
        if self.failed or self.mode != "on":
            return "fail-open" if self.failed else self.mode
        if self.reply:
            return "command"
        return "rewritten" if self.plan.reason else "forwarded" if self.plan.state.view.is_empty else "appended"
