"""A Chat client's way to a provider that speaks another API, through litellm."""

import asyncio
import os
import re
from collections.abc import Callable
from typing import Any

from tierwise.common.errors import Rejected
from tierwise.settings import Litellm
from tierwise.upstream import litellm_library
from tierwise.upstream.redaction import MASK, SHORTEST_SECRET
from tierwise.upstream.target import Answer, HeaderList, Target
from tierwise_core.apis import APIS
from tierwise_core.apis.replies import objects
from tierwise_core.common import sse
from tierwise_core.common.exact_json import Json, dumps, loads

# litellm takes its own options (api_base, api_key, mock_response) beside these, so a client may set nothing else.
_REQUEST_FIELDS = frozenset(
    {"messages", "tools", "tool_choice", "parallel_tool_calls", "functions", "function_call", "response_format"}
    | {"max_tokens", "max_completion_tokens", "temperature", "top_p", "top_k", "n", "stop", "seed", "user"}
    | {"presence_penalty", "frequency_penalty", "logit_bias", "logprobs", "top_logprobs"}
    | {"reasoning_effort", "thinking", "verbosity", "stream", "stream_options"}
)
_PLAIN_NAME = re.compile(r"\w[\w.:@-]{0,199}", re.ASCII)  # it goes into a URL, and a slash would steer litellm
_SECRET_VARIABLE = re.compile(r"KEY|SECRET|TOKEN|PASSWORD|CREDENTIALS")
_WRAPPING = re.compile(r"(?:litellm\.)?\w+Error: ")

_closing: set[asyncio.Task[None]] = set()  # the event loop holds tasks only weakly


class Translated(Target):
    translates = True

    def __init__(self, settings: Litellm, model: str, key: str | None, silence: float) -> None:
        if settings.model is None and not _PLAIN_NAME.fullmatch(model):
            raise Rejected(400, "On this route, a model's name may hold only letters, digits and . : @ _ -")
        self.name = f"litellm:{settings.provider}"
        self._key = key
        self._options = (
            {"timeout": silence, "drop_params": True}
            | settings.model_dump(exclude={"provider"}, exclude_none=True)
            | {"model": f"{settings.provider}/{settings.model or model}", "max_retries": 0, "num_retries": 0}
            | ({"api_key": key} if key else {})
        )
        if settings.provider == "anthropic" and settings.api_base:  # litellm would add a second /v1
            self._options["api_base"] = settings.api_base.rstrip("/").removesuffix("/v1")

    async def post(self, path: str, query: str, headers: HeaderList, body: bytes) -> Answer:
        asked = {name: value for name, value in loads(body).items() if name in _REQUEST_FIELDS}
        _lift_markers(asked.get("messages"))
        library = await litellm_library.loaded()
        try:
            reply = await library.acompletion(**asked | self._options)
            if not asked.get("stream"):
                return _Whole(200, _completion(reply))
            stream = _Streamed(reply, self._explained)
            await stream.begin()
            return stream
        except Exception as error:  # each provider's module raises its own kinds
            return _Whole(*self._explained(error), _retry_after(error))

    def _explained(self, error: Exception) -> tuple[int, Json]:
        """Keeps the provider's wording, by which an overflow is recognised."""
        error = getattr(error, "original_exception", None) or error
        status = getattr(error, "status_code", None)
        status = 504 if status == 408 else status if isinstance(status, int) and 400 <= status < 600 else 502
        message = str(getattr(error, "message", None) or error).partition("\nTraceback")[0]
        while wrapping := _WRAPPING.match(message):
            message = message[wrapping.end() :]
        ambient = (value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name))
        for secret in (self._key or "", *ambient):
            message = message.replace(secret, MASK) if len(secret) >= SHORTEST_SECRET else message
        return status, APIS["chat"].error(status, message)


def _lift_markers(messages: Any) -> None:
    """litellm would leave a tool message's marker inside `tool_result.content`, where Anthropic may refuse it."""
    for message in objects(messages):
        for part in objects(message.get("content")) if message.get("role") == "tool" else ():
            if marker := part.pop("cache_control", None):
                message["cache_control"] = marker


def _completion(reply: Any) -> Json:
    """With only the nulls that OpenAI sends: clients loop over `tool_calls` if it is there at all."""
    completion: Json = reply.model_dump(mode="json", exclude_none=True)
    for choice in completion["choices"]:
        choice["message"].setdefault("content", None)
    return completion


def _retry_after(error: Exception) -> str:
    headers = getattr(error, "litellm_response_headers", None) or getattr(error, "headers", None) or {}
    seconds = str(headers.get("retry-after", ""))
    return seconds if seconds.isascii() and seconds.isdigit() else ""


class _Whole(Answer):
    def __init__(self, status: int, body: Json, retry_after: str = "") -> None:
        self.status, self.is_stream, self.is_json = status, False, True
        self.headers = [(b"content-type", b"application/json")]
        if retry_after:
            self.headers.append((b"retry-after", retry_after.encode()))
        self._unread = dumps(body)

    async def chunk(self) -> bytes:
        chunk, self._unread = self._unread, b""
        return chunk

    def close(self) -> None:
        self._unread = b""


class _Streamed(Answer):
    def __init__(self, chunks: Any, explained: Callable[[Exception], tuple[int, Json]]) -> None:
        self.status, self.is_stream, self.is_json = 200, True, False
        self.headers = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache")]
        self._chunks, self._explained = chunks, explained
        self._first, self._ended = b"", False

    async def begin(self) -> None:
        """For some providers litellm connects only now, and a refusal should still get its own status."""
        try:
            self._first = await self._next()
        except BaseException:
            self.close()
            raise

    async def chunk(self) -> bytes:
        first, self._first = self._first, b""
        if first or self._ended:
            return first
        try:
            return await self._next()
        except Exception as error:
            self._ended = True
            return sse.event(self._explained(error)[1], named=False)

    def close(self) -> None:
        task = asyncio.create_task(self._chunks.aclose())
        _closing.add(task)
        task.add_done_callback(_closing.discard)

    async def _next(self) -> bytes:
        if (piece := await anext(self._chunks, None)) is None:
            self._ended = True
            return sse.DONE
        chunk = piece.model_dump(mode="json", exclude_none=True)
        choices = [{"finish_reason": None} | choice for choice in chunk.get("choices", [])]
        if chunk.get("usage") and not any(choice["finish_reason"] or choice.get("delta") for choice in choices):
            choices = []  # as OpenAI sends usage, so that it can be kept from a client that didn't ask for it
        return sse.event(chunk | {"choices": choices}, named=False)
