"""Anthropic's Messages API."""

from collections.abc import Mapping
from typing import ClassVar

from tierwise_core.apis.anthropic.citations import AnthropicCitations
from tierwise_core.apis.anthropic.request import AnthropicRequests
from tierwise_core.apis.anthropic.response import AnthropicReplies
from tierwise_core.apis.api import Api, Header, RefusalWording


class Anthropic(AnthropicRequests, AnthropicReplies, Api):
    name = "anthropic"
    path = "/messages"
    subroutes: ClassVar = {"/count_tokens": "count"}
    sdk_adds_version = True
    vendor = "https://api.anthropic.com/v1"
    key_variable = "ANTHROPIC_API_KEY"
    version_headers = (("anthropic-version", "2023-06-01"),)
    native_models = ("claude",)
    citations = AnthropicCitations()
    refusal_wording = RefusalWording(
        overflow=("prompt is too long", "input is too long"),
        before_window=("tokens > ", r"tokens \\u003e "),
        before_count=("too long: ",),
        thinking=("The block is bound to a different conversation",),
    )

    def key_header(self, key: str) -> Header:
        return "x-api-key", key

    def claims(self, path: str, headers: Mapping[str, str]) -> bool:
        return "anthropic-version" in headers or "x-api-key" in headers or path.startswith("/api/")
