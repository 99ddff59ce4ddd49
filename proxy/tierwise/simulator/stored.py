"""What OpenAI keeps of Responses for each key: the responses that a request may go on from, and their items."""

import re
from typing import NamedTuple

from tierwise.simulator.apis.base import Turn, openai_error
from tierwise.simulator.apis.responses import finished, items_of
from tierwise.simulator.envelopes.base import as_json
from tierwise.simulator.prompt import Json
from tierwise.simulator.record import Request
from tierwise.simulator.script import Raw

_ONE_RESPONSE = re.compile(r"/responses/(resp_\w+)$")


class NotStored(Exception):
    """A request names something that its key has not stored."""

    def __init__(self, status: int, message: str, param: str, code: str | None = None) -> None:
        super().__init__(message)
        self.reply = as_json(status, openai_error(message, param, code))


class _Response(NamedTuple):
    body: Json
    prompt: list[Json]  # the items of its whole chain


class Stored:
    def __init__(self) -> None:
        self._responses: dict[tuple[str, str], _Response] = {}
        self._items: dict[tuple[str, str], Json] = {}

    def expanded(self, request: Request) -> Json:
        """Returns a request's body with all the items that the model reads. Raises NotStored."""
        key = _key(request)
        body = request.body
        earlier = self._chain(key, body.get("previous_response_id"))
        stores = body.get("store") is not False
        new = [self._resolved(key, item, stores) for item in items_of(body)]
        return body | {"input": earlier + new}

    def keep(self, request: Request, turn: Turn) -> None:
        if turn.body.get("store") is False:
            return
        key = _key(request)
        response = finished(turn)
        self._responses[key, response["id"]] = _Response(response, turn.body["input"])
        for item in response["output"]:
            self._items[key, item["id"]] = item

    def forget(self) -> None:
        """Lets everything expire."""
        self._responses.clear()
        self._items.clear()

    def route(self, request: Request) -> Raw | None:
        """Reads a response back or deletes it. Returns None for any other request, and for an unknown response."""
        named = _ONE_RESPONSE.search(request.path)
        key = _key(request)
        found = self._responses.get((key, named[1])) if named else None
        if found is None:
            return None
        if request.method != "DELETE":
            return as_json(200, found.body)
        del self._responses[key, found.body["id"]]
        for item in found.body["output"]:
            del self._items[key, item["id"]]
        return as_json(200, {"id": found.body["id"], "object": "response", "deleted": True})

    def _chain(self, key: str, previous: str | None) -> list[Json]:
        if previous is None:
            return []
        found = self._responses.get((key, previous))
        if found is None:
            message = f"Previous response with id '{previous}' not found."
            raise NotStored(400, message, "previous_response_id", "previous_response_not_found")
        return [*found.prompt, *found.body["output"]]

    def _resolved(self, key: str, item: Json, stores: bool) -> Json:
        """Reasoning without its content is a reference too. Under `store: false`, a rule refuses it."""
        is_reference = item.get("type") == "item_reference" or item.keys() == {"id"}
        is_unsealed = item.get("type") == "reasoning" and not item.get("encrypted_content")
        if not is_reference and not (is_unsealed and stores):
            return item
        found = self._items.get((key, item["id"]))
        if found is None:
            raise NotStored(404, f"Item with id '{item['id']}' not found.", "input")
        return found


def _key(request: Request) -> str:
    return request.headers.get("authorization") or request.headers.get("api-key", "")
