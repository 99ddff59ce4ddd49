"""Tierwise as a policy: the planner, given what `turns.py` would give it, with stand-ins for a model's summaries."""

from dataclasses import replace

from tierwise_core.planner.situation import Plan, Situation

from tierwise.archive.store import Branch
from tierwise.commands.replay.policies import Prompt, summary_tokens
from tierwise.commands.replay.requests import Block, RecordedRequest, block_of
from tierwise.common.scope import Scope
from tierwise.recall import search
from tierwise.recall.index import Indexes
from tierwise_core.common.profiles import Profile
from tierwise_core.common.usage import Usage
from tierwise_core.conversation.history import History
from tierwise_core.conversation.markers import marked_messages
from tierwise_core.conversation.reader import Reader
from tierwise_core.conversation.state import State
from tierwise_core.conversation.view import Summary
from tierwise_core.planner import planner
from tierwise_core.recall import tools
from tierwise_core.steering import notes, summarising


class Planned:
    def __init__(
        self, profile: Profile, budget: int, scale: float, summarises: bool, reader: Reader, indexes: Indexes
    ) -> None:
        self._profile, self._budget, self._summarises = profile, budget, summarises
        self._reader, self._indexes = reader, indexes
        self._first = self._newest = State(token_ratio=scale)
        self._states: dict[bytes, tuple[State, Summary | None]] = {}
        self._blocks: dict[bytes, Block] = {}

    def __call__(self, request: RecordedRequest) -> Prompt:
        history = request.history
        known = filter(None, map(self._states.get, reversed(request.recorded.nodes[: len(history)])))
        state, summary = next(known, (self._first, None))
        situation = Situation(
            history,
            self._profile,
            self._budget,
            request.now,
            diverged=state is not self._first and state is not self._newest,
            tools=tools.rendered(tools.RECALL, history.api, history.count),
            reserve=search.allowance(history, self._budget),
        )
        plan = planner.plan_if_quick(situation, state) or planner.plan(replace(situation, summary=summary), state)
        plan = self._with_recall(history, plan, situation.reserve)
        summary, side = self._summarised(history, plan, summary)
        self._newest, self._states[request.node] = plan.state, (plan.state, summary)
        return self._prompt(request, plan)._replace(side_calls=[side] if side else [])

    def _with_recall(self, history: History, plan: Plan, allowance: int) -> Plan:
        view = plan.state.view
        if not allowance or not view.whole_from:
            return plan
        tokens = min(int(allowance / plan.state.token_ratio), plan.spare)
        found = search.automatic(self._indexes, Branch(Scope(""), history), view, tokens)
        noted = notes.with_notes(history, view, found, range(len(history) - 1, len(history)))
        return plan if noted is view else planner.with_view(plan, history, self._profile, noted)

    def _summarised(self, history: History, plan: Plan, last: Summary | None) -> tuple[Summary | None, Usage | None]:
        """The newest summary, and the call that has just made it, if one was due."""
        view, budget, window = plan.state.view, self._budget, self._profile.window or self._budget * 2
        if not self._summarises or not summarising.is_due(history, view, last, min(budget, window), plan.spare):
            return last, None
        start, room = last.end if last else history.opening_end, summarising.room(budget, window, is_asked=False)
        asked = summarising.system(summarising.cap(min(budget, window)), continues=False)
        asked += summarising.material(history, range(start, view.whole_from), last, "", room)
        output = summary_tokens(min(budget, window))
        stand_in = Summary(history.opening_end, view.whole_from, " ".join(["summary"] * output))
        return stand_in, Usage(history.count(asked), 0, 0, output)

    def _prompt(self, request: RecordedRequest, plan: Plan) -> Prompt:
        history, view, head = request.history, plan.state.view, request.preamble
        ours = view.tools_for(history)
        blocks = [head._replace(key=(head.key, *ours), tokens=head.tokens + sum(tool.tokens for tool in ours))]
        pieces, originals, marks = list(view.pieces(history)), request.recorded.blocks, []
        sent = marked_messages(history, view, plan.marking) if plan.marking else [piece.raw for piece in pieces]
        for piece, raw in zip(pieces, sent, strict=True):
            if piece.end > history.compaction_start:
                marks += [] if raw is piece.raw else [len(blocks)]
                blocks.append(self._rendered(history, bytes(piece.raw)) if piece.bucket else originals[piece.end - 1])
        return Prompt(blocks, marks)

    def _rendered(self, history: History, raw: bytes) -> Block:
        if (block := self._blocks.get(raw)) is None:
            info = self._reader.info(history.api, raw)
            parts = list(history.api.parts(history.api.items(raw)))
            block = self._blocks[raw] = block_of(info.content, info.tokens, parts)
        return block
