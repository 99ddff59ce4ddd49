"""Ways to look at what reached the provider."""

import json
import re
from itertools import pairwise

MARKER = re.compile(r',?\s*"(?:cache_control|prompt_cache_breakpoint|cachePoint)":\s*\{[^{}]*\}')


def raw_messages(raw):
    """The exact text of each message in a request body."""
    text, decoder, gap = raw.decode(), json.JSONDecoder(), re.compile(r"[\s,:]*")
    at = text.index("{") + 1
    while True:
        key, at = decoder.raw_decode(text, gap.match(text, at).end())
        at = gap.match(text, at).end()
        if key in ("messages", "input", "contents"):
            break
        at = at + 1 if key == "request" else decoder.raw_decode(text, at)[1]  # Code Assist wraps the body
    messages, at = [], at + 1
    while text[start := gap.match(text, at).end()] != "]":
        _, at = decoder.raw_decode(text, start)
        messages.append(text[start:at])
    return messages


def text_of(value):
    """Every string inside a JSON value, one to a line."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return "\n".join(map(text_of, value))
    return value if isinstance(value, str) else ""


def marks(value):
    """The notes that the proxy left where it shortened something."""
    return re.findall(r"\[tierwise:[^\]]*\]", text_of(value))


def rewrites(exchanges):
    return [exchange for exchange in exchanges if exchange.action == "rewritten"]


def assert_append_only(exchanges):
    """Unless it is declared a rewrite, each request repeats the bytes of the one before, cache markers aside."""
    for number, (earlier, later) in enumerate(pairwise(exchanges), 1):
        if later.action == "rewritten":
            continue
        before, after = raw_messages(earlier.sent.raw), raw_messages(later.sent.raw)
        assert len(after) >= len(before), f"request {number} lost messages"
        for index, (old, new) in enumerate(zip(before, after, strict=False)):
            if old != new and (MARKER.search(old) or MARKER.search(new)):
                old, new = _without_markers(old), _without_markers(new)
            assert old == new, f"request {number} changed message {index}"


def _without_markers(raw_message):
    """A marker needs a part to sit on, so it may also turn a string into a list of one."""
    message = json.loads(raw_message)
    for key in ("content", "output"):
        if isinstance(message.get(key), list):
            parts = [
                {
                    name: value
                    for name, value in part.items()
                    if name not in ("cache_control", "prompt_cache_breakpoint")
                }
                for part in message[key]
                if "cachePoint" not in part
            ]
            only_text = len(parts) == 1 and parts[0].keys() == {"type", "text"}
            message[key] = parts[0]["text"] if only_text else parts
    return message


def assert_cache_holds(exchanges):
    """Each request that only appends reads all of the one before from the cache."""
    for earlier, later in pairwise(exchanges):
        if later.action == "appended":
            assert later.sent.usage.cached == earlier.sent.usage.prompt
