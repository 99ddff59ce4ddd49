"""Says aloud that a request to a model has passed with nothing saved, and why."""

import logging

from tierwise.common.metrics import Metrics
from tierwise_core.common.unsaved import Unsaved

log = logging.getLogger("tierwise")

_SEND_IT_WHOLE = "To save, have the client send the whole history."

EXPLANATIONS: dict[Unsaved, str] = {
    "conversation": f"Requests with 'conversation' keep their history at the provider. {_SEND_IT_WHOLE}",
    "unknown_chain": "Requests with 'previous_response_id' can be shortened only if we have their chain's start.",
    "chain_in_memory": f"A store in memory could lose the only originals of a stored chain. {_SEND_IT_WHOLE}",
    "item_reference": "Requests with 'item_reference' can be shortened only from the first item that we have seen.",
    "thread": f"Requests with 'thread' keep their history at the provider. {_SEND_IT_WHOLE}",
    "managed_prompt": "Bedrock holds the opening and the tools of a managed prompt. To save, send them in the request.",
    "candidates": "Requests for several candidates pass untouched. To save, ask for one.",
    "guardrail": "Requests with a Bedrock guardrail pass untouched, since recall could bring back what it has masked.",
    "unreadable": "A body for Claude on InvokeModel is read only if it is valid, with anthropic_version and messages.",
    "other_vendor": "Of the vendors' own bodies, only Claude's are read. To save, use Converse or Chat.",
    "aws_signature": "Requests that are signed for AWS are only relayed. To save, set sigv4, or use an API key.",
    "websocket": "WebSockets are refused with 426. To save, have the client use HTTP.",
    "gemini_live": "Gemini's Live API needs a WebSocket, which is refused with 426. Connect to Google directly.",
    "interactions": "Gemini's Interactions API is only relayed. To save, use generateContent.",
    "completions": "Legacy completions have no messages to shorten. To save, use a chat API.",
    "batch": "Batches are only relayed.",
    "ollama": "Ollama's own API is only relayed. To save, use its /v1/chat/completions.",
    "other_api": "The route is not one that we know, so it is only relayed.",
}


class Announcer:
    """Counts every such request, and explains each reason once."""

    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._explained: set[Unsaved] = set()

    def announce(self, reason: Unsaved) -> None:
        self._metrics.unsaved.labels(reason).inc()
        if reason not in self._explained:
            self._explained.add(reason)
            log.warning("Nothing is saved on some requests (%s). %s", reason, EXPLANATIONS[reason])


def headers(reason: Unsaved | None) -> list[tuple[bytes, bytes]]:
    """Returns what a response says of it."""
    return [(b"x-tierwise-unsaved", reason.encode())] if reason else []
