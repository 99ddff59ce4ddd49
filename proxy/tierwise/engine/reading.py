"""Reads a body into a history, without stalling other requests."""

import asyncio

from tierwise.common.catalog import token_counter
from tierwise_core.apis.body import Body
from tierwise_core.conversation.history import History
from tierwise_core.conversation.reader import Reader

_INLINE_BYTES = 200_000  # reading more new text than this on the event loop would stall other streams


class Reading:
    def __init__(self) -> None:
        self.reader = Reader(token_counter())

    async def history(self, body: Body) -> History:
        quick = self.reader.read_if_quick(body, _INLINE_BYTES)
        return quick or await asyncio.to_thread(self.reader.read, body)
