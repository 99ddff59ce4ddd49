"""The reasons why a request to a model may pass with nothing saved."""

from typing import Literal

Unsaved = Literal[
    # The provider keeps the history.
    "conversation",
    "unknown_chain",
    "chain_in_memory",
    "item_reference",
    "thread",
    "managed_prompt",
    # We can't work on the request.
    "candidates",
    "guardrail",
    "other_vendor",
    "unreadable",
    # We don't serve its protocol or its route.
    "aws_signature",
    "websocket",
    "gemini_live",
    "interactions",
    "completions",
    "batch",
    "ollama",
    "other_api",
]
