"""OpenAI's Chat Completions."""

from tierwise_core.apis.api import Api
from tierwise_core.apis.chat.request import ChatRequests
from tierwise_core.apis.chat.response import ChatReplies


class Chat(ChatRequests, ChatReplies, Api):
    pass
