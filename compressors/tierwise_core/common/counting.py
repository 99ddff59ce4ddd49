"""How many tokens a text or a message takes. The provider's own count corrects these later."""

from collections.abc import Sequence

from tierwise_core.common.transcript import Call, Count, Media, Part, Thinking

FRAMING_TOKENS = 4
MEDIA_TOKENS = 1200
_BYTES_PER_TOKEN = 3.5
_COUNTED_WHOLE, _SLICE = 512, 48  # characters
_ONE_IN = 24
_CUT_TOKENS = 0.7  # that a cut through a word adds, on average


def sampled(text: str, count: Count) -> int:
    """Counting is the dearest work of a request, so a long text is judged by slices, evenly spread."""
    if len(text) <= _COUNTED_WHOLE:
        return count(text)
    slices = max(_COUNTED_WHOLE, len(text) // _ONE_IN) // _SLICE
    starts = [(2 * number + 1) * len(text) // (2 * slices) - _SLICE // 2 for number in range(slices)]
    sample = "".join([text[start : start + _SLICE] for start in starts])
    return round((count(sample) - slices * _CUT_TOKENS) * len(text) / len(sample))


def tokens_of(parts: Sequence[Part], count: Count) -> int:
    """Estimates the tokens of a message that has these parts."""
    total = FRAMING_TOKENS * max(1, len(parts))
    texts: list[str] = []
    for part in parts:
        if isinstance(part, Media):
            total += MEDIA_TOKENS
            continue
        if isinstance(part, Call):
            texts.append(part.name)
        elif isinstance(part, Thinking):
            total += part.sealed_tokens
        texts.append(part.text)
    return total + sampled(" ".join(texts), count)


def rough_tokens(text: str) -> int:
    """Guesses the tokens of a text from its length, for when a tokenizer is missing or too slow."""
    size = len(text)
    if not text.isascii():
        size = len(text.encode(errors="replace"))
    return 1 + int(size / _BYTES_PER_TOKEN)
