"""The three wire formats."""

from tierwise.simulator.apis.anthropic import Anthropic
from tierwise.simulator.apis.base import Api, Turn
from tierwise.simulator.apis.chat import Chat
from tierwise.simulator.apis.responses import Responses

__all__ = ["Api", "Turn", "api_for"]

_BY_PATH: dict[str, Api] = {
    "/chat/completions": Chat(),
    "/messages": Anthropic(),
    "/messages/count_tokens": Anthropic(),
    "/responses": Responses(),
}


def api_for(path: str) -> Api | None:
    """Finds the API by the end of the path, so that any base URL works, Azure's included."""
    for ending, api in _BY_PATH.items():
        if path.endswith(ending):
            return api
    return None
