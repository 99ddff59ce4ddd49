"""The only code that knows a wire format. Each API has a folder, and `api.py` has the interface that they share."""

from tierwise_core.apis.anthropic import Anthropic
from tierwise_core.apis.api import Api
from tierwise_core.apis.chat import Chat
from tierwise_core.apis.responses import Responses

APIS: dict[str, Api] = {api.name: api for api in (Chat(), Anthropic(), Responses())}
