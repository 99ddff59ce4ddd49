"""What OpenAI's two APIs have in common."""

from tierwise_core.apis.api import Api, Header
from tierwise_core.common.exact_json import Json


class OpenAiApi(Api):
    vendor = "https://api.openai.com/v1"
    key_variable = "OPENAI_API_KEY"
    most_tools = 128

    def key_header(self, key: str) -> Header:
        return "authorization", f"Bearer {key}"

    def error(self, status: int, message: str) -> Json:
        kind = "invalid_request_error" if status < 500 else "server_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": None}}
