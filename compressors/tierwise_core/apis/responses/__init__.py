"""OpenAI's Responses API."""

from typing import ClassVar

from tierwise_core.apis.api import RefusalWording
from tierwise_core.apis.openai import OpenAiApi
from tierwise_core.apis.responses.request import ResponsesRequests
from tierwise_core.apis.responses.response import ResponsesReplies


class Responses(ResponsesRequests, ResponsesReplies, OpenAiApi):
    name = "responses"
    path = "/responses"
    subroutes: ClassVar = {"/input_tokens": "count", "/compact": "compact"}
    refusal_wording = RefusalWording(
        overflow=("exceeds the context window",),
        thinking=("without its required following item", "item with id 'rs_"),
    )
