"""Reads a body into a history, without stalling other requests.

Counting tokens is most of the work. So all but a little new text is read in a thread, and the count of each long
message is kept on disk, where other workers find it.
"""

import asyncio
import logging

from tierwise.archive.databases.database import Database
from tierwise.archive.databases.in_memory import InMemory
from tierwise.archive.databases.sqlite import Sqlite
from tierwise.common.catalog import token_counter
from tierwise.engine.token_counts import TokenCounts
from tierwise_core.apis.api import Api
from tierwise_core.apis.body import Body
from tierwise_core.apis.messages import Items
from tierwise_core.common.counting import rough_tokens
from tierwise_core.common.exact_json import Bytes
from tierwise_core.common.transcript import MessageInfo
from tierwise_core.conversation.history import History
from tierwise_core.conversation.reader import Reader

# Counting this much takes a millisecond or two. That is brief enough for the event loop, and too brief to be worth a
# write to the disk.
_SHORT_BYTES = 16_000


class Reading:
    """Reads bodies and answers, and shares the counts of their long messages with other workers."""

    def __init__(self, database: Database, takes_commands: bool) -> None:
        logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # its warnings quote the files that it repairs
        self.reader = Reader(token_counter(), takes_commands=takes_commands)
        self._counts: TokenCounts | None = None
        is_guessing = self.reader.count is rough_tokens  # guesses must not pass for counts later
        if not is_guessing and not _allows_no_plain_file(database):
            self._counts = TokenCounts(database.directory, database.secret)

    async def history(self, body: Body) -> History:
        history = self.reader.read_if_quick(body, _SHORT_BYTES)
        if history is None:
            history = await asyncio.to_thread(self._read, body)
        return history

    def answer(self, api: Api, raw: Bytes) -> MessageInfo:
        """Reads a message that the model has just written. It counts at once, so call it off the event loop."""
        info = self.reader.info(api, raw)
        if self._counts and len(raw) > _SHORT_BYTES:
            key = self._counts.key(api.name, raw)
            self._counts.store({key: info.tokens})
        return info

    def answer_messages(self, api: Api, answer: Items) -> list[tuple[Bytes, MessageInfo]]:
        """Reads each message of an answer, as `answer` does."""
        return [(raw, self.answer(api, raw)) for raw in api.messages_of(answer)]

    def close(self) -> None:
        if self._counts:
            self._counts.close()

    def _read(self, body: Body) -> History:
        if self._counts:
            self._read_long_messages(body, self._counts)
        return self.reader.read(body)

    def _read_long_messages(self, body: Body, counts: TokenCounts) -> None:
        """Gives the reader each long message that is new to it, with its stored count. Missing counts are stored."""
        api = body.api
        messages = {}
        for raw in self.reader.unseen(body, longer_than=_SHORT_BYTES):
            messages[counts.key(api.name, raw)] = raw
        if not messages:
            return

        stored = counts.look_up(list(messages))
        counted = {}
        for key, raw in messages.items():
            tokens = stored.get(key, 0)
            if 0 < tokens <= len(raw):  # no text has more tokens than bytes
                self.reader.info(api, raw, tokens)
            else:
                counted[key] = self.reader.info(api, raw).tokens
        if counted:
            counts.store(counted)


def _allows_no_plain_file(database: Database) -> bool:
    is_encrypted = isinstance(database, Sqlite) and database.key is not None
    return is_encrypted or isinstance(database, InMemory)
