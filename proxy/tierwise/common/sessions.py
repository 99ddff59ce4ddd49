"""The id that a client gives to its session, which outlasts its own compaction and covers its sub-agents."""

import re
from collections.abc import Mapping

from tierwise_core.apis.body import Body

# The first that is present counts. A sub-agent that has an id of its own names its parent too, so those come first.
_HEADERS = (
    "x-claude-code-session-id",
    "session-id",  # Codex; it is the same at any depth of sub-agents, which a parent's id is not
    "x-codex-parent-thread-id",
    "session_id",  # Codex, earlier
    "x-parent-session-id",  # opencode
    "x-session-affinity",  # opencode
    "x-session-id",  # opencode, and any app that wishes to
)
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_IN_USER_ID = re.compile(rf'(?:"session_id": ?"|_session_)({_UUID})')  # Claude Code
# Many apps give all their traffic one cache key, so it counts only in the shapes of Codex's and opencode's ids.
_AS_CACHE_KEY = re.compile(rf"{_UUID}|ses_\w+")


def in_headers(headers: Mapping[str, str]) -> str | None:
    return next((headers[name] for name in _HEADERS if headers.get(name)), None)


def in_body(body: Body) -> str | None:
    user = body.option("metadata", "user_id")
    if isinstance(user, str) and (found := _IN_USER_ID.search(user)):
        return found[1]
    named = body.value("session_id")  # Gemini CLI, and OpenRouter's clients
    if isinstance(named, str) and named:
        return named
    cache_key = body.value("prompt_cache_key")
    if isinstance(cache_key, str) and _AS_CACHE_KEY.fullmatch(cache_key):
        return cache_key
    return None
