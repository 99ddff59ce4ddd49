"""Amazon Bedrock's Converse API, which serves the models of many vendors in one format."""

from tierwise_core.apis.api import Api, Header, RefusalWording
from tierwise_core.apis.converse.citations import ConverseCitations
from tierwise_core.apis.converse.request import ConverseRequests
from tierwise_core.apis.converse.response import ConverseReplies


class Converse(ConverseRequests, ConverseReplies, Api):
    name = "converse"
    path = ""  # it names the model, so it is the envelope's to read
    vendor = ""  # each region has its own host
    key_variable = "AWS_BEARER_TOKEN_BEDROCK"
    citations = ConverseCitations()
    refusal_wording = RefusalWording(
        overflow=("input is too long", "input tokens exceeded"),
        before_window=("max input tokens: ",),
        before_count=("input token count: ",),
    )

    def key_header(self, key: str) -> Header:
        return "authorization", f"Bearer {key}"
