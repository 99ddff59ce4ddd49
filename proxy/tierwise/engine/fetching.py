"""Follows a client that fetches or deletes a stored response by its id."""

from tierwise.archive.databases.database import StoreError
from tierwise.archive.tables import blobs, responses
from tierwise.archive.tables.responses import Link
from tierwise.engine.chains import as_given
from tierwise.engine.failures import report_failure
from tierwise.engine.parts import Parts
from tierwise.engine.rebuilding import Rebuilder
from tierwise_core.apis import APIS
from tierwise_core.apis.replies import objects, with_restored
from tierwise_core.apis.responses import stored
from tierwise_core.common.exact_json import Json, loads

_API = APIS["responses"]


class Fetching:
    """Mends fetched responses and forgets deleted ones. If the archive fails, the client gets the provider's copy."""

    def __init__(self, parts: Parts, rebuilder: Rebuilder) -> None:
        self._parts = parts
        self._rebuilder = rebuilder

    async def link(self, tenant: str, response_id: str) -> Link | None:
        """Returns what we have stored of a response, unless it is a reply of ours, which the provider lacks."""
        if stored.is_own(response_id):
            return None
        try:
            return await self._parts.database.look(self._parts.store.responses.find, tenant, response_id)
        except StoreError as error:
            report_failure(self._parts.metrics, "store", error)
            return None

    async def fetched(self, tenant: str, response_id: str, link: Link, response: Json) -> Json:
        """Returns a response as the client first saw it. The answer of one that ran in the background is archived."""
        seen = response | {"id": response_id}
        if link.conversation is None:  # it has been erased
            return seen
        seen = with_restored(seen, {stored.PREVIOUS: link.previous})
        try:
            if link.is_pending and stored.has_ended(response):
                await self._parts.database.run(self._finish, tenant, response_id, response)
            return await self._parts.database.run(self._without_ours, link, seen)
        except Exception as error:
            report_failure(self._parts.metrics, "answer", error)
            return seen

    async def deleted(self, tenant: str, response_id: str) -> None:
        self._rebuilder.chains.forget(tenant, response_id)
        self._rebuilder.references.forget()
        try:
            await self._parts.database.run(self._parts.store.responses.delete, tenant, response_id)
        except StoreError as error:
            report_failure(self._parts.metrics, "store", error)

    def _finish(self, tenant: str, response_id: str, response: Json) -> None:
        parts = self._parts
        answer = responses.Answer(_API, parts.reading.answer_messages(_API, objects(response.get("output"))))
        tokens = stored.reasoning_tokens(response)
        conversation = parts.store.responses.finish_in_background(tenant, response_id, answer, tokens, parts.clock())
        if conversation and parts.mirror:
            parts.mirror.note(conversation)

    def _without_ours(self, link: Link, response: Json) -> Json:
        """Takes our tools out of a response, and gives it the output that the client got from all its rounds."""
        with self._parts.database.read() as db:
            preamble = loads(blobs.get_one(db, link.preamble_key))
            answer = responses.path(db, link.node, link.position, known=link.start) if link.node else None
        if link.detour and answer:
            output = [item for message in answer for item in _API.items(as_given(_API, message)[0])]
            response = response | {"output": output}
        return stored.with_tools_of(response, preamble)
