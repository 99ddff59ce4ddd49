"""How each API spells a response, whole and streamed."""

from tierwise_core.replies.anthropic import AnthropicReplies
from tierwise_core.replies.base import Replies
from tierwise_core.replies.chat import ChatReplies
from tierwise_core.replies.responses import ResponsesReplies

REPLIES: dict[str, Replies] = {
    "chat": ChatReplies(),
    "anthropic": AnthropicReplies(),
    "responses": ResponsesReplies(),
}
