"""The hosts that the simulator stands in for. Each knows its own paths."""

from collections.abc import Callable

from tierwise.simulator.apis import api_for
from tierwise.simulator.envelopes import claude, converse, gemini
from tierwise.simulator.envelopes.base import Envelope

__all__ = ["Envelope", "envelope_for"]


def _at_vendor(path: str, query: str) -> Envelope | None:
    api = api_for(path)
    return Envelope(api, counts=path.endswith("/count_tokens")) if api else None


_HOSTS: list[Callable[[str, str], Envelope | None]] = [
    converse.on_bedrock,
    claude.on_bedrock,
    claude.on_vertex,
    gemini.at_google,
    gemini.behind_code_assist,
    _at_vendor,
]


def envelope_for(path: str, query: str, raw: bytes = b"") -> Envelope | None:
    by_path = filter(None, (host(path, query) for host in _HOSTS))
    return converse.counting(path, raw) or next(by_path, None)
