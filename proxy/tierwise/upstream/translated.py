"""A Chat client's way to a provider that speaks another API, through litellm."""

import re
from typing import Any

from tierwise.common.errors import Rejected
from tierwise.settings import Litellm
from tierwise.upstream import litellm_answers, litellm_library
from tierwise.upstream.target import Answer, HeaderList, Target
from tierwise_core.apis.caching import CACHE_CONTROL
from tierwise_core.apis.replies import objects
from tierwise_core.common.exact_json import Json, loads

# litellm takes its own options (api_base, api_key, mock_response) beside these, so a client may set nothing else.
_REQUEST_FIELDS = frozenset(
    {"messages", "tools", "tool_choice", "parallel_tool_calls", "functions", "function_call", "response_format"}
    | {"max_tokens", "max_completion_tokens", "temperature", "top_p", "top_k", "n", "stop", "seed", "user"}
    | {"presence_penalty", "frequency_penalty", "logit_bias", "logprobs", "top_logprobs"}
    | {"reasoning_effort", "thinking", "verbosity", "stream", "stream_options", "store"}
)
_PLAIN_NAME = re.compile(r"\w[\w.:@-]{0,199}", re.ASCII)  # it goes into a URL, and a slash would steer litellm


class Translated(Target):
    """An upstream that litellm calls for us. Making one raises Rejected if the model's name is unsafe."""

    api = litellm_answers.API  # the only one in which it can be called
    holds_key = True
    translates = True

    def __init__(self, settings: Litellm, model: str, key: str | None, silence: float) -> None:
        if settings.model is None and not _PLAIN_NAME.fullmatch(model):
            raise Rejected(400, "On this route, a model's name may hold only letters, digits and . : @ _ -")
        self.name = f"litellm:{settings.provider}"
        self._key = key
        self._options = _options(settings, model, key, silence)

    async def post(self, path: str, query: str, headers: HeaderList, body: bytes) -> Answer:
        fields = loads(body)
        asked = {name: fields[name] for name in fields if name in _REQUEST_FIELDS}
        for message in objects(asked.get("messages")):
            _lift_marker(message)
        library = await litellm_library.loaded()
        try:
            reply = await library.acompletion(**asked | self._options)
            if asked.get("stream"):
                return await litellm_answers.streamed(reply, self._key)
            return litellm_answers.whole(reply)
        except Exception as error:  # each provider's module raises its own kinds
            return litellm_answers.failed(error, self._key)


def _options(settings: Litellm, model: str, key: str | None, silence: float) -> dict[str, Any]:
    """Returns litellm's own options for a route. The client does its own retrying, so litellm does none."""
    options: dict[str, Any] = {"timeout": silence, "drop_params": True}
    options |= settings.model_dump(exclude={"provider"}, exclude_none=True)
    options["model"] = f"{settings.provider}/{settings.model or model}"
    options["max_retries"] = 0
    options["num_retries"] = 0
    if key:
        options["api_key"] = key
    if settings.provider == "anthropic" and settings.api_base:  # litellm would add a second /v1
        options["api_base"] = settings.api_base.rstrip("/").removesuffix("/v1")
    return options


def _lift_marker(message: Json) -> None:
    """Moves the cache marker of a tool's result from its block to the message.

    litellm would leave it inside `tool_result.content`, where Anthropic may refuse it.
    """
    if message.get("role") != "tool":
        return
    for block in objects(message.get("content")):
        marker = block.pop(CACHE_CONTROL, None)
        if marker:
            message[CACHE_CONTROL] = marker
