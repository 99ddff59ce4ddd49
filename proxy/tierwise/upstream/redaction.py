"""Some providers quote the key in their errors. A key that we hold must not reach a client that way."""

from tierwise.upstream.target import Answer

MASK = "[redacted]"
SHORTEST_SECRET = 12  # anything shorter is a placeholder such as "none", and may well be a word of an answer


def masked(text: bytes, key: bytes) -> bytes:
    """Returns a text with a mask wherever it held the key."""
    if len(key) < SHORTEST_SECRET:
        return text
    return text.replace(key, MASK.encode())


class Redacted(Answer):
    """An answer with the key masked in its headers and its body, however the body is cut into chunks."""

    def __init__(self, answer: Answer, key: str) -> None:
        self._answer = answer
        self._key = key.encode()
        self._held_back = b""  # what may be the start of the key
        self.status = answer.status
        self.is_stream = answer.is_stream
        self.is_json = answer.is_json
        self.headers = []
        for name, value in answer.headers:
            if name != b"set-cookie":  # a cookie would be a session of the key's account
                self.headers.append((name, masked(value, self._key)))

    async def chunk(self) -> bytes:
        while chunk := await self._answer.chunk():
            text = masked(self._held_back + chunk, self._key)
            self._held_back = self._start_of_key(text)
            ready = text.removesuffix(self._held_back)
            if ready:
                return ready
        rest = self._held_back
        self._held_back = b""
        return rest

    def close(self) -> None:
        self._answer.close()

    def _start_of_key(self, text: bytes) -> bytes:
        """Returns the longest end of a text that the next chunk could complete to the key."""
        start = self._key[:-1]
        while not text.endswith(start):
            start = start[:-1]
        return start
