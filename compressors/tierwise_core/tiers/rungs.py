"""Rungs 2 to 5: each shortens one kind of part, and leaves the step in its own shape."""

from typing import NamedTuple

from tierwise_core.common.exact_json import BadJson, dumps, loads
from tierwise_core.common.transcript import Call, Media, Part, Result, Text
from tierwise_core.tiers import excerpts
from tierwise_core.tiers.placeholders import Placeholder, size_of

EXCERPT_CHARS = 1200
PREVIEW_CHARS = 60
ARGUMENT_CHARS = 400
ARGUMENT_STUB_CHARS = 80


class Context(NamedTuple):
    placeholder: Placeholder
    tool: str  # of a result
    repeated_at: str | None  # the message that repeats or supersedes a result
    acts_in_text: bool  # the answer's text holds its command


def excerpt_results(part: Part, context: Context) -> str | None:
    if isinstance(part, Media):
        return context.placeholder(f"{part.kind} left out")
    if not isinstance(part, Result):
        return None
    if context.repeated_at and len(part.text) > 200:
        return context.placeholder(f"superseded by {context.repeated_at}")
    return excerpts.excerpt(part.text, EXCERPT_CHARS, context.placeholder)


def stub_results(part: Part, context: Context) -> str | None:
    if not isinstance(part, Result):
        return None
    if len(part.text) <= PREVIEW_CHARS * 3:
        return part.text
    note = context.placeholder(f"{size_of(part.text)} of {context.tool or 'output'}")
    return f"{excerpts.start_of(part.text, PREVIEW_CHARS)} {note}"


def shorten_arguments(part: Part, context: Context) -> str | None:
    return _arguments(part, context, ARGUMENT_CHARS, width=10)


def stub_arguments(part: Part, context: Context) -> str | None:
    return _arguments(part, context, ARGUMENT_STUB_CHARS, width=3)


def _arguments(part: Part, context: Context, chars: int, width: int) -> str | None:
    if isinstance(part, Text) and context.acts_in_text:
        # The end holds the command's closing fence, and the model must keep seeing its own format.
        return excerpts.head_and_tail(part.text, chars * 2 + 200, context.placeholder)
    if not isinstance(part, Call):
        return None
    if len(part.text) <= chars:
        return part.text
    if part.free_text:
        return excerpts.head_and_tail(part.text, chars, context.placeholder)
    try:
        value = loads(part.text)
    except BadJson:  # the provider took it as it is
        return dumps({"arguments": excerpts.preview(part.text, chars, context.placeholder)}).decode()
    short = excerpts.shorten_values(value, chars, context.placeholder, width)
    return part.text if short == value else dumps(short).decode()
