"""What hosts put around an API. `envelope.py` has the interface, and each host has a line in the list below."""

from collections.abc import Mapping

from tierwise.upstream.envelopes.claude import ClaudeOnVertex, InvokeModel
from tierwise.upstream.envelopes.code_assist import CodeAssist
from tierwise.upstream.envelopes.converse import Converse, CountTokens
from tierwise.upstream.envelopes.envelope import Envelope
from tierwise.upstream.envelopes.gemini import GeminiAtGoogle, GeminiOnVertex
from tierwise.upstream.envelopes.plain import Plain
from tierwise_core.apis import DEFAULT_API
from tierwise_core.apis.api import Api

_HOSTS: list[type[Envelope]] = [
    Converse,
    CountTokens,
    InvokeModel,
    ClaudeOnVertex,
    GeminiOnVertex,
    GeminiAtGoogle,
    CodeAssist,
    Plain,
]


def at(path: str, query: str = "") -> Envelope | None:
    """Returns the envelope of a POST, or None for a route that takes no history."""
    return next(filter(None, (host.at(path, query) for host in _HOSTS)), None)


def likely(path: str, headers: Mapping[str, str]) -> Envelope:
    """Guesses the envelope of a request that we only pass on, which decides its vendor and the shape of its errors."""
    near = filter(None, (host.near(path, headers) for host in _HOSTS))
    return at(path) or next(near, Plain(DEFAULT_API, path))


def usual(api: Api, model: str) -> Envelope:
    """Returns the envelope in which to call a model when no client has shown one."""
    return next(filter(None, (host.usual(api, model) for host in _HOSTS)))
