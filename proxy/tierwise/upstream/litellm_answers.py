"""What litellm returns or raises, as the response that a server of the Chat API would send."""

import asyncio
import os
import re
from typing import Any

from tierwise.upstream.redaction import MASK, SHORTEST_SECRET
from tierwise.upstream.target import Answer
from tierwise_core.apis import APIS
from tierwise_core.common import sse
from tierwise_core.common.exact_json import Json, dumps

API = APIS["chat"]

_SECRET_VARIABLE = re.compile(r"KEY|SECRET|TOKEN|PASSWORD|CREDENTIALS")
_WRAPPING = re.compile(r"\A(?:(?:litellm\.)?\w+Error: )+")  # the names of exceptions, before the provider's words

_closing: set[asyncio.Task[None]] = set()  # the event loop holds tasks only weakly


def whole(reply: Any) -> Answer:
    """Returns a completion with only the nulls that OpenAI sends, as clients loop over any `tool_calls` field."""
    completion: Json = reply.model_dump(mode="json", exclude_none=True)
    for choice in completion["choices"]:
        choice["message"].setdefault("content", None)
    return _Whole(200, completion)


async def streamed(chunks: Any, key: str | None) -> Answer:
    """Returns a stream once its first chunk has come.

    For some providers litellm connects only then, and a refusal should still be raised, to get its own status.
    """
    answer = _Streamed(chunks, key)
    await answer.begin()
    return answer


def failed(error: Exception, key: str | None) -> Answer:
    """Returns an exception as an error response."""
    status, body = _explained(error, key)
    answer = _Whole(status, body)
    seconds = _retry_after(error)
    if seconds:
        answer.headers.append((b"retry-after", seconds.encode()))
    return answer


class _Whole(Answer):
    is_stream = False
    is_json = True

    def __init__(self, status: int, body: Json) -> None:
        self.status = status
        self.headers = [(b"content-type", b"application/json")]
        self._unread = dumps(body)

    async def chunk(self) -> bytes:
        chunk = self._unread
        self._unread = b""
        return chunk

    def close(self) -> None:
        self._unread = b""


class _Streamed(Answer):
    status = 200
    is_stream = True
    is_json = False

    def __init__(self, chunks: Any, key: str | None) -> None:
        self.headers = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache")]
        self._chunks = chunks
        self._key = key
        self._first_event = b""
        self._ended = False

    async def begin(self) -> None:
        try:
            self._first_event = await self._next_event()
        except BaseException:
            self.close()
            raise

    async def chunk(self) -> bytes:
        if self._first_event:
            event = self._first_event
            self._first_event = b""
            return event
        if self._ended:
            return b""
        try:
            return await self._next_event()
        except Exception as error:
            self._ended = True
            _, body = _explained(error, self._key)
            return sse.event(body, named=False)

    def close(self) -> None:
        task = asyncio.create_task(self._chunks.aclose())
        _closing.add(task)
        task.add_done_callback(_closing.discard)

    async def _next_event(self) -> bytes:
        piece = await anext(self._chunks, None)
        if piece is None:
            self._ended = True
            return sse.DONE
        chunk = piece.model_dump(mode="json", exclude_none=True)
        choices = [{"finish_reason": None} | choice for choice in chunk.get("choices", [])]
        says_something = any(choice["finish_reason"] or choice.get("delta") for choice in choices)
        if chunk.get("usage") and not says_something:
            choices = []  # as OpenAI sends usage, so that it can be kept from a client that didn't ask for it
        return sse.event(chunk | {"choices": choices}, named=False)


def _explained(error: Exception, key: str | None) -> tuple[int, Json]:
    """Returns an error's status and body. It keeps the provider's wording, by which an overflow is recognised."""
    error = getattr(error, "original_exception", None) or error
    status = _status(error)
    message = str(getattr(error, "message", None) or error)
    message = message.partition("\nTraceback")[0]
    message = _WRAPPING.sub("", message)
    return status, API.error(status, _without_secrets(message, key))


def _status(error: Exception) -> int:
    status = getattr(error, "status_code", None)
    if status == 408:  # litellm's word for an upstream that timed out
        return 504
    if isinstance(status, int) and 400 <= status < 600:
        return status
    return 502


def _without_secrets(message: str, key: str | None) -> str:
    """Masks the route's key, and any secret that litellm may have taken from the environment."""
    secrets = [key or ""]
    for name, value in os.environ.items():
        if _SECRET_VARIABLE.search(name):
            secrets.append(value)
    for secret in secrets:
        if len(secret) >= SHORTEST_SECRET:
            message = message.replace(secret, MASK)
    return message


def _retry_after(error: Exception) -> str:
    headers = getattr(error, "litellm_response_headers", None) or getattr(error, "headers", None) or {}
    seconds = str(headers.get("retry-after", ""))
    return seconds if seconds.isascii() and seconds.isdigit() else ""
