"""What joins a view besides the client's messages, and when: hidden rounds, our tools, notes and a summary."""

from msgspec import structs

from tierwise_core.common.policy import Features, Policy
from tierwise_core.conversation.account import Account
from tierwise_core.conversation.history import History
from tierwise_core.conversation.state import State
from tierwise_core.conversation.view import Summary, Tool, View
from tierwise_core.memory import notes as memory_notes
from tierwise_core.memory import tools as memory_tools
from tierwise_core.planner.estimates import LEAST_CACHED
from tierwise_core.planner.inputs import Inputs
from tierwise_core.recall import automatic, tools
from tierwise_core.recall.tools import Definition
from tierwise_core.rewrite.thinking import without_thinking
from tierwise_core.steering import notes_files, rounds, self_manage, summarising
from tierwise_core.steering.notes import Note, with_notes
from tierwise_core.tiers import log

EARLY_TOOLS_SHARE = 0.025  # of the system text and tools
_OPENING_BUCKETS = 8  # the notes on the opening request are among the first few


def tool_definitions(features: Features) -> tuple[Definition, ...]:
    definitions = list(tools.RECALL)
    if not features.side_calls:
        definitions.remove(tools.ASK)
    if features.self_manage:
        definitions.append(self_manage.SUMMARIZE)
        definitions.append(self_manage.LOG_TO_FILE if features.notes_writable else self_manage.LOG)
    if features.memory:
        definitions += [memory_tools.SEARCH, memory_tools.WRITE]
    return tuple(definitions)


def offered_tools(history: History, policy: Policy) -> tuple[Tool, ...]:
    if "tools" in policy.lessons:
        return ()
    return tools.rendered(tool_definitions(policy.features), history.api, history.count)


def resumed(history: History, state: State, policy: Policy, inputs: Inputs) -> State:
    """Returns the last state, with the hidden rounds of the answers that the client has sent back since."""
    view = state.view
    if not policy.only_plans and (state.is_shadow or summarising.is_stand_in(view.summary)):
        return _as_the_provider_saw_it(state)
    for position, key, stored in inputs.rounds:
        is_answer = history.info[position].role == "assistant"
        if is_answer and rounds.is_echo(history.api, history.items(position), key):
            view = rounds.spliced(history, view, position, stored)
    return state if view is state.view else structs.replace(state, view=view)


def on_arrival(history: History, previous: State, view: View, policy: Policy, inputs: Inputs) -> View:
    """Adds tools and notes. Only where the provider has no prefix to lose may anything but the new messages change."""
    if _has_idle_tools(history, previous, view, policy):
        view = structs.replace(view, tools=())
    tools_at_once = not view.tools and _takes_tools_at_once(history, policy)
    if not inputs.has_notes and not tools_at_once:
        return view
    given = view
    is_fresh = not previous.length or history.opening_end == len(history)
    is_free = is_fresh or not history.preamble.continues(previous.preamble)
    if tools_at_once and is_free:
        view = structs.replace(view, tools=offered_tools(history, policy))
    if not is_fresh:
        return _noted(history, inputs, view, range(previous.length, len(history)))

    view = _with_fresh_notes(history, inputs, view)
    if view == given:
        return given
    if policy.profile.bound_thinking:
        return without_thinking(history, view, policy.profile)
    return view


def adopting(history: History, view: View, policy: Policy, summary: Summary | None, is_reset: bool) -> View:
    """Returns what a full rewrite starts from: the view with today's tools and the newest summary."""
    offered = tools.updated(view.tools, offered_tools(history, policy) or view.tools)  # accepted here, so they stay
    view = structs.replace(view, tools=offered, is_scrubbed=False)
    if is_reset and summary:
        view = structs.replace(view, chosen=())
    if summary is None or summary == view.summary:
        return view
    return structs.replace(view, summary=summary, log=log.extended(view.log, summary.log, is_noted=False))


def after_rewrite(history: History, inputs: Inputs, view: View, is_full: bool) -> View:
    """Puts back the notes that a rewrite took out."""
    newest = range(history.newest_start, len(history))
    if history.compaction_start:  # the provider's compaction must stay as it is
        return _noted(history, inputs, view, newest, is_start=is_full)
    if is_full:
        view = _noted(history, inputs, view, range(history.opening_end), is_start=True)
    return _noted(history, inputs, view, newest)


def with_recall(history: History, view: View, inputs: Inputs, tokens: int) -> View:
    """Adds up to `tokens` of search results to the newest message: from its own history first, and then from memory."""
    notes = []
    if inputs.matches and view.whole_from:
        share = tokens * 2 // 3 if inputs.memory else tokens
        text = automatic.recalled(history, view, inputs.matches, share)
        if text:
            notes.append(Note("recall", text))
            tokens -= history.count(text)
    if inputs.memory and inputs.memory_matches:
        notes += memory_notes.recalled(history, view, inputs.memory, inputs.memory_matches, inputs.now, tokens)
    return with_notes(history, view, notes, range(len(history) - 1, len(history)))


def standing_tokens(history: History, view: View) -> int:
    """Counts the notes on the opening request, which come on top of the budget as system text does."""
    tokens = 0
    for bucket in view.buckets[:_OPENING_BUCKETS]:
        if bucket.kind == "noted" and bucket.end <= history.opening_end:
            tokens += bucket.tokens - history.tokens(bucket.start, bucket.end)
    return tokens


def _as_the_provider_saw_it(state: State) -> State:
    """Forgets what shadow mode planned. No model has seen that view, so to send it would be a rewrite."""
    direct_cache = state.account.direct_cache
    account = Account(direct_cache, direct_cache, lead=state.account.lead, unread=state.account.unread)
    return structs.replace(state, view=View(), account=account, wait_for=0, planned=state.received)


def _takes_tools_at_once(history: History, policy: Policy) -> bool:
    """Tools that come at the first rewrite void the whole cache. Beside a long preamble, it is cheaper to have them."""
    if not history.takes_tools:
        return False
    if policy.features.self_manage or policy.features.memory:
        return True
    ours = sum(tool.tokens for tool in offered_tools(history, policy))
    opening = history.info[: history.opening_end]
    system = sum(message.tokens for message in opening if message.role == "system")
    return ours <= EARLY_TOOLS_SHARE * (history.preamble.tokens + system)


def _has_idle_tools(history: History, previous: State, view: View, policy: Policy) -> bool:
    """Whether our tools have nothing left to fetch and no cache pays for them, as when a client's window slides."""
    if not view.tools or view.buckets or not 0 < previous.length <= history.opening_end < len(history):
        return False
    shared = view.prompt_tokens(history) - history.tokens(previous.length)
    return shared < LEAST_CACHED and not _takes_tools_at_once(history, policy)


def _with_fresh_notes(history: History, inputs: Inputs, view: View) -> View:
    unnoted = tuple(bucket for bucket in view.buckets if bucket.kind != "noted")
    place = range(history.opening_end)
    if history.compaction_start:
        place = range(history.newest_start, len(history))
    return _noted(history, inputs, structs.replace(view, buckets=unnoted), place, is_start=True)


def _noted(history: History, inputs: Inputs, view: View, within: range, is_start: bool = False) -> View:
    """Adds the notes that the view lacks. `is_start` says that they open the conversation."""
    if not inputs.has_notes or not within:
        return view
    notes = notes_files.lacking(inputs.notes_files, view.tags)
    if inputs.memory:
        notes += memory_notes.lacking(inputs.memory, view.tags, is_start, inputs.now, history.count)
    return with_notes(history, view, notes, within)
