"""OpenAI's Responses."""

from tierwise_core.apis.api import Api
from tierwise_core.apis.responses.request import ResponsesRequests
from tierwise_core.apis.responses.response import ResponsesReplies


class Responses(ResponsesRequests, ResponsesReplies, Api):
    pass
