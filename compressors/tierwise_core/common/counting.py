"""How many tokens a text or a message takes. The provider's own count corrects these later."""

from collections.abc import Sequence

from tierwise_core.common.pdfs import pages_in
from tierwise_core.common.transcript import Call, Count, File, Media, Opaque, Part, Thinking

FRAMING_TOKENS = 4
MEDIA_TOKENS = 1200  # a picture, or a file that only the provider has
PAGE_TOKENS = 2000  # of a PDF, which the model gets both as text and as a picture
CHARS_PER_TOKEN = 3.5  # of ASCII; for other text, bytes of UTF-8
_SOUND_BYTES_PER_TOKEN = 1500


def tokens_of(parts: Sequence[Part], count: Count) -> int:
    """Counts the text in a message's parts, and adds an allowance for its framing and media."""
    total = FRAMING_TOKENS * max(1, len(parts))
    texts: list[str] = []
    for part in parts:
        total += tokens_beside_text(part)
        if isinstance(part, Call):
            texts.append(part.name)
        if part.text or not isinstance(part, Media):
            texts.append(part.text)
    return total + count(" ".join(texts))


def tokens_beside_text(part: Part) -> int:
    """Estimates a part's files and encrypted data. It may open a PDF, so call it off the event loop."""
    if isinstance(part, Thinking):
        return part.sealed_tokens
    if isinstance(part, Opaque):
        return part.sealed_tokens + sum(map(file_tokens, part.files))
    if not isinstance(part, Media):
        return 0
    if not part.files and not part.text:
        return MEDIA_TOKENS
    return sum(map(file_tokens, part.files))


def file_tokens(file: File) -> int:
    if file.kind == "pdf":
        return PAGE_TOKENS * pages_in(file.pdf)
    if file.kind == "text file":
        return int(file.size / CHARS_PER_TOKEN)
    if file.kind == "audio":
        return max(MEDIA_TOKENS, file.size // _SOUND_BYTES_PER_TOKEN)
    return MEDIA_TOKENS


def rough_tokens(text: str) -> int:
    """Guesses the tokens of a text from its length, for when a tokenizer is missing or too slow."""
    size = len(text)
    if not text.isascii():
        size = len(text.encode(errors="replace"))
    return 1 + int(size / CHARS_PER_TOKEN)
