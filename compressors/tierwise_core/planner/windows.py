"""What a conversation learns of its model's window: from an overflow, or from a server that cuts history in silence."""

from msgspec import structs

from tierwise_core.apis.refusals import Refusal
from tierwise_core.common.profiles import HOUR, Profile
from tierwise_core.conversation.history import History
from tierwise_core.conversation.state import State
from tierwise_core.planner import accounting, old_media
from tierwise_core.planner.decision import Decision
from tierwise_core.tiers.ladder import WHOLE

KNOWN_SECONDS = 24 * HOUR  # a local server may come back with a larger window
GUESSED_SECONDS = HOUR
_GUESSED_SHARE = 0.9  # of a prompt that was refused
_COUNT_TOLERANCE = 1.1
_LEAST_READ_SHARE = 0.8  # of our count; no tokenizer is known to need fewer
_SMALLEST_WINDOW = 1500
_LEAST_GROWTH = 50  # tokens


def to_fit(state: State, refusal: Refusal) -> State:
    """Sets the window to plan a retry for. If the provider names none, or one that we were within, it is a guess."""
    state = accounting.calibrated(state, state.planned, refusal.counted or 0)
    sent = int(state.planned * state.token_ratio)
    if refusal.limit and refusal.limit <= sent * _COUNT_TOLERANCE:
        return structs.replace(state, window=refusal.limit)
    return structs.replace(state, window=int(sent * _GUESSED_SHARE))


def to_keep(state: State, refusal: Refusal, had_media: bool, now: float) -> State:
    """Sets the window for later requests. A guess is no better than our count, which for media can be far off."""
    if refusal.limit:
        return structs.replace(state, window=refusal.limit, window_until=now + KNOWN_SECONDS)
    if had_media:
        return structs.replace(state, window=None)
    return structs.replace(state, window_until=now + GUESSED_SECONDS)


def cut_in_silence(history: History, decision: Decision, profile: Profile, counted: int) -> int | None:
    """Returns the window, if the provider's count shows that it dropped the start of the prompt.

    That count has then stopped growing, and is well below ours. Either sign alone has harmless causes.
    """
    previous = decision.previous
    if profile.input_price or profile.markers or decision.reason:  # hosted models refuse what is too long
        return None
    if counted < _SMALLEST_WINDOW or counted >= decision.planned * _LEAST_READ_SHARE:
        return None

    added = decision.planned - previous.planned
    has_stalled = previous.counted / 2 < counted < previous.counted + added / 2
    may_be_only_uncached = counted < 2 * added
    if added < _LEAST_GROWTH or not has_stalled or may_be_only_uncached:
        return None
    if counted >= _surely_read(history, decision) * _LEAST_READ_SHARE:
        return None
    return max(counted, previous.counted)


def _surely_read(history: History, decision: Decision) -> int:
    """Counts a view without the messages that have thinking, which templates drop, or media, whose size we guess."""
    view = decision.view
    unsure = {each.bucket.start: each.bucket.tokens for each in old_media.shown(history, view)}
    for index, message in enumerate(history.info):
        if message.thinks and view.tier_at(index) == WHOLE:
            unsure[index] = message.tokens
    return decision.planned - sum(unsure.values())
