"""OpenAI's Chat Completions, which many other servers imitate."""

from tierwise_core.apis.api import RefusalWording
from tierwise_core.apis.chat.request import ChatRequests
from tierwise_core.apis.chat.response import ChatReplies
from tierwise_core.apis.openai import OpenAiApi


class Chat(ChatRequests, ChatReplies, OpenAiApi):
    name = "chat"
    path = "/chat/completions"
    path_prefix = ".*"  # its servers have all kinds of base URL, and no other route ends like this
    refusal_wording = RefusalWording(
        overflow=(
            "context_length_exceeded",
            "exceed_context_size_error",
            "maximum context length",
            "exceed the configured limit",
            "exceeds the maximum number of tokens allowed",
            "exceeded model token limit",
            "maximum prompt length is",
            "prompt is longer than the context length",
            "exceeds the available context size",
            "prompt (?:is )?too long",
            "(?:longer|greater) than the (?:model's )?context length",
            "range of input length should be",
            r"token count of \d+ exceeds the limit",
            "reduce the length of the messages",
            "context window exceeds limit",
            "context (?:length|size|window) (?:has been |was |is )?exceeded",
            "exceeds (?:the )?(?:model's )?(?:max(?:imum)? )?(?:allowed )?(?:context|input) (?:length|limit|size)",
            "longer than the maximum model length",
            r"`inputs` tokens \+ `max_new_tokens` must be",
            "too many (?:input )?tokens",
            "prompt exceeds max(?:imum)? length",
            "exceed max message tokens",
            "context (?:the )?overflows",
        ),
        before_window=(
            "configured limit of ",
            "maximum context length is ",
            r"tokens allowed \(?",
            "model token limit:? ",
            "maximum prompt length is ",
            r"available context size \(",
            '"n_ctx": ?',
            r"context length \(",
            r"input length should be \[1, ?",
            r"token count of \d+ exceeds the limit of ",
            "maximum model length of ",
            "context length of only ",
            "`max_new_tokens` must be <= ",
        ),
        before_count=("resulted in ", r"token count \(", '"n_prompt_tokens": ?', r"the input \(", "token count of "),
        usage_option=("stream_options",),
    )
