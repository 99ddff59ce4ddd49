"""Guesses how many tokens a step takes at a tier, from its record alone. Rendering waits until its tier is settled."""

from collections.abc import Set

from tierwise_core.agents.actions import Action
from tierwise_core.agents.claims import ERRORS_TOKENS, Key
from tierwise_core.agents.records import Record
from tierwise_core.common.counting import FRAMING_TOKENS
from tierwise_core.tiers.ladder import ARGUMENT_STUBS, DIGEST, LADDER, SUMMARY

_CHARS_PER_TOKEN = 3.5
_STUB_TOKENS = 25
_LINE_TOKENS = 7  # of a line in a digest, besides its subject or its prose


def in_own_shape(record: Record, tier: int, kept: Set[Key]) -> int:
    rung = LADDER[min(tier, ARGUMENT_STUBS)]
    tokens = FRAMING_TOKENS + record.said_tokens + record.opaque_tokens
    for kind, size in record.words.items():
        is_whole = kind == "typed" or (kind, "") in kept
        most = _STUB_TOKENS if kind in ("aside", "media") else _tokens(LADDER[max(DIGEST, min(tier, 7))].prose_chars)
        tokens += size if is_whole else min(size, most)
    for action in record.actions:
        tokens += 2 * FRAMING_TOKENS + _result(action, rung.result_chars, kept)
        if kept & {("call", action.id), ("written", action.id)}:
            tokens += action.call_tokens
        else:
            tokens += min(action.call_tokens, 2 * (_tokens(rung.argument_chars) + _STUB_TOKENS))
    return tokens


def in_digest(record: Record, tier: int, kept: Set[Key] = frozenset()) -> int:
    tokens = sum(action.written_tokens for action in record.actions if ("written", action.id) in kept)
    if tier == SUMMARY:
        return tokens
    most = _tokens(LADDER[tier].prose_chars)
    if record.said_tokens:
        tokens += _LINE_TOKENS + min(record.said_tokens, most * 2 // 3 if record.is_answer else 3 * most)
    if record.words:
        tokens += _LINE_TOKENS + min(record.typed_tokens, 2 * most + _STUB_TOKENS)
    for action in record.actions:
        tokens += _LINE_TOKENS + _tokens(len(action.subject)) // (2 if action.paths else 1)
        if action.ending.failed:
            tokens += _STUB_TOKENS
    return tokens


def _result(action: Action, chars: int, kept: Set[Key]) -> int:
    if ("result", action.id) in kept:
        return action.result_tokens
    most = _STUB_TOKENS
    if ("errors", action.id) in kept:
        most = ERRORS_TOKENS
    elif action.role not in ("read", "edit", "write"):
        most += _tokens(chars)
    riders = action.rider_tokens if ("riders", action.id) in kept else 0
    return min(action.result_tokens, most + riders)


def _tokens(chars: int) -> int:
    return int(chars / _CHARS_PER_TOKEN)
