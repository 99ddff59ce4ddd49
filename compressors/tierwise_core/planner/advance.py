"""From a history and the last state to a decision. Only this folder changes a conversation's prefix.

`advance` is a pure function: the same arguments give the same bytes, in the server, in replay and after a restart.
"""

from dataclasses import replace

from msgspec import structs

from tierwise_core.common.policy import Policy
from tierwise_core.common.transcript import Command
from tierwise_core.conversation.history import History
from tierwise_core.conversation.markers import marking
from tierwise_core.conversation.state import State
from tierwise_core.planner import accounting, additions, drafts, fallback, stopping, timing
from tierwise_core.planner.decision import Action, Decision
from tierwise_core.planner.drafts import Draft
from tierwise_core.planner.inputs import Inputs, Needs
from tierwise_core.planner.planning import Planning
from tierwise_core.steering import commands, summarising


def advance(history: History, state: State, policy: Policy, inputs: Inputs) -> Decision:
    """Decides what to send for a history. `state` is what the request for its longest known prefix left."""
    if inputs.retry:
        draft = fallback.after_refusal(history, policy, inputs, inputs.retry)
        return _decision(history, policy, inputs, draft)

    planning = Planning.of(history, fallback.unexpired(state, inputs.now), policy, inputs)
    if planning.state.unedited_until:
        draft = fallback.unedited(drafts.appended(planning))
    elif inputs.append_only:
        draft = _held(planning)
    elif planning.command:
        draft = _obeying(planning, planning.command)
    else:
        draft = _with_recall(planning, _within_means(planning))
        draft = fallback.within_limits(history, policy, draft)
    return _decision(history, policy, inputs, draft)


def needs(history: History, state: State, policy: Policy, inputs: Inputs) -> Needs:
    """Says which of the dear inputs `advance` would use. It renders nothing, so it is cheap."""
    planning = Planning.of(history, fallback.unexpired(state, inputs.now), policy, inputs)
    if planning.state.unedited_until:
        return Needs()
    rewrite = timing.may_rewrite(planning) and not stopping.standing(planning)
    if planning.command:
        return Needs(rewrite, planning.asked.cut if planning.asked else None)
    has_sources = rewrite or planning.view.whole_from > 0 or inputs.memory is not None
    wants_recall = planning.reserve > 0 and policy.mode != "off"
    return Needs(rewrite, search=wants_recall and has_sources)


def _held(planning: Planning) -> Draft:
    """Keeps the last view, for a request that must change nothing or could not be planned."""
    draft = drafts.appended(planning)
    has_command = planning.history.command is not None
    if has_command and planning.inputs.failed and planning.policy.mode == "on":
        draft = replace(draft, reply=commands.FAILED)
    return replace(draft, as_it_came=has_command or planning.view.is_empty)


def _within_means(planning: Planning) -> Draft:
    """Makes the best draft, unless we would lose on it."""
    stop = stopping.standing(planning)
    if stop:
        return replace(drafts.appended(planning), stopped=stop)
    return stopping.checked(planning, drafts.best(planning))


def _obeying(planning: Planning, command: Command) -> Draft:
    """Carries out a command. A typed one gets our reply; after one from the admin route, the request goes on."""
    history = planning.history
    if history.command is None:
        return drafts.best(planning)
    before = commands.hiding(history, planning.previous.view)
    if planning.asked:
        draft = drafts.best(planning)
        reply = commands.done(history, before, draft.state.view, planning.asked, planning.inputs.summary_trouble)
        return replace(draft, reply=reply)
    reply = commands.NOTHING_TO_DO
    if command.name == "context":
        reply = commands.describe_context(history, before, planning.policy.budget)
    return replace(drafts.appended(planning), reply=reply)


def _with_recall(planning: Planning, draft: Draft) -> Draft:
    """Adds what is out of view and bears on the newest message, for a model that has no tools to fetch it."""
    allowance = int(planning.reserve / draft.state.token_ratio)
    tokens = allowance if draft.stopped else min(allowance, draft.spare)  # a stop saves nothing at the model's expense
    view = additions.with_recall(planning.history, draft.state.view, planning.inputs, tokens)
    if view is draft.state.view:
        return draft
    state = structs.replace(draft.state, view=view)
    return replace(draft, state=state, as_it_came=False, is_short=False)


def _decision(history: History, policy: Policy, inputs: Inputs, draft: Draft) -> Decision:
    view = draft.state.view
    planned = view.prompt_tokens(history)
    markers = marking(history, view, policy.profile, draft.state.tail, policy.lessons)
    may_start_caching = not draft.is_short and timing.has_come_back(history, draft.previous)
    if draft.as_it_came or (markers.starts_caching and not may_start_caching):
        markers = markers._replace(field=None)
    markers = stopping.without_unread_markers(markers, draft.state.account)
    return Decision(
        action=_action(policy, inputs, draft),
        reason=draft.reason,
        was_reset=draft.was_reset,
        stopped=draft.stopped,
        view=view,
        markers=markers,
        sends_view=policy.mode == "on" and not draft.as_it_came,
        reply=draft.reply,
        state=_state_to_store(policy, inputs, draft, planned),
        previous=draft.previous,
        cold=draft.cold,
        has_diverged=_has_diverged(inputs, draft),
        planned=planned,
        kept=draft.kept,
        spare=draft.spare,
        summary_is_due=_summary_is_due(history, policy, inputs, draft),
    )


def _has_diverged(inputs: Inputs, draft: Draft) -> bool:
    if inputs.retry:
        return inputs.retry.decision.has_diverged
    return inputs.diverged or draft.previous.tail > 0


def _action(policy: Policy, inputs: Inputs, draft: Draft) -> Action:
    if inputs.failed:
        return "fail-open"
    if policy.mode != "on":
        return policy.mode
    if draft.reply:
        return "command"
    if draft.reason:
        return "rewritten"
    return "forwarded" if draft.state.view.is_empty else "appended"


def _state_to_store(policy: Policy, inputs: Inputs, draft: Draft, planned: int) -> State:
    view = draft.state.view
    if policy.mode == "off":  # the next request must find the view that the provider last saw
        view = draft.previous.view
    if draft.reply and draft.reason:  # the provider has not seen this view, so the next request's miss is ours
        planned = 0
    account = accounting.carried(draft.previous, view, inputs.diverged)
    account = structs.replace(account, stake=draft.state.account.stake if draft.stopped else 0)
    return structs.replace(draft.state, view=view, is_shadow=policy.only_plans, account=account, planned=planned)


def _summary_is_due(history: History, policy: Policy, inputs: Inputs, draft: Draft) -> bool:
    if draft.state.unedited_until:
        return False
    has_command = history.command or inputs.queued_command
    if not policy.features.summaries or policy.mode == "off" or inputs.append_only or has_command:
        return False
    view = draft.state.view
    if view.whole_from > draft.previous.length:  # these steps have yet to come back, and may never
        return False
    is_due = summarising.is_due(history, view, view.summary, summarising.budget_of(policy, draft.state))
    return is_due and stopping.may_buy_summary(history, policy, draft)
