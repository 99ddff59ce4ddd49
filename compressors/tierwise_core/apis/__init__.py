"""The only code that knows a wire format.

`api.py` has the interface. Each API implements it in a folder of its own, and has a line in the list below.
"""

from tierwise_core.apis.anthropic import Anthropic
from tierwise_core.apis.api import Api
from tierwise_core.apis.chat import Chat
from tierwise_core.apis.converse import Converse
from tierwise_core.apis.gemini import Gemini
from tierwise_core.apis.responses import Responses

_ALL: list[Api] = [
    Chat(),
    Anthropic(),
    Responses(),
    Converse(),
    Gemini(),
]
APIS = {api.name: api for api in _ALL}
DEFAULT_API = APIS["chat"]  # nearly every server speaks it


def native_api(model: str) -> Api:
    """Returns the API in which to call a model when no client has chosen one."""
    for api in APIS.values():
        if model.startswith(api.native_models):
            return api
    return DEFAULT_API
