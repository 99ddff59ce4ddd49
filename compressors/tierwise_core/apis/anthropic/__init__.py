"""Anthropic's Messages."""

from tierwise_core.apis.anthropic.request import AnthropicRequests
from tierwise_core.apis.anthropic.response import AnthropicReplies
from tierwise_core.apis.api import Api


class Anthropic(AnthropicRequests, AnthropicReplies, Api):
    pass
