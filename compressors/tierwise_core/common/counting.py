"""How many tokens a text or a message takes. The provider's own count corrects these later."""

from collections.abc import Sequence

from tierwise_core.common.transcript import Call, Count, Media, Part, Thinking

FRAMING_TOKENS = 4
MEDIA_TOKENS = 1200
CHARS_PER_TOKEN = 3.5  # of ASCII; for other text, bytes of UTF-8


def tokens_of(parts: Sequence[Part], count: Count) -> int:
    """Counts the text in a message's parts, and adds an allowance for its framing and media."""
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
    return total + count(" ".join(texts))


def rough_tokens(text: str) -> int:
    """Guesses the tokens of a text from its length, for when a tokenizer is missing or too slow."""
    size = len(text)
    if not text.isascii():
        size = len(text.encode(errors="replace"))
    return 1 + int(size / CHARS_PER_TOKEN)
