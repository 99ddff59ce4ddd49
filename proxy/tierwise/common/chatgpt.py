"""Codex with a ChatGPT sign-in, which has a backend of its own."""

from collections.abc import Mapping

BACKEND = "https://chatgpt.com/backend-api/codex"


def is_signed_in(headers: Mapping[str, str]) -> bool:
    """Says whether a request has an account's id and its token, a JWT, which OpenAI's API would refuse."""
    return "chatgpt-account-id" in headers and headers.get("authorization", "").startswith("Bearer eyJ")
