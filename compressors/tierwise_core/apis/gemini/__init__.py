"""Gemini's own API, generateContent."""

from tierwise_core.apis.api import Api, Header, RefusalWording
from tierwise_core.apis.gemini.request import GeminiRequests
from tierwise_core.apis.gemini.response import GeminiReplies


class Gemini(GeminiRequests, GeminiReplies, Api):
    name = "gemini"
    path = ""  # each of its hosts names the model in the path
    sdk_adds_version = True
    vendor = "https://generativelanguage.googleapis.com/v1"
    key_variable = "GEMINI_API_KEY"
    refusal_wording = RefusalWording(
        overflow=("exceeds the maximum number of tokens allowed", r"input token count is \d+ but model only supports"),
        before_window=(r"tokens allowed \(?", "model only supports up to "),
        before_count=(r"token count \(", "input token count is "),
        thinking=("corrupted thought signature", "thought signature is not valid", "invalid thought signature"),
    )

    def key_header(self, key: str) -> Header:
        return "x-goog-api-key", key
