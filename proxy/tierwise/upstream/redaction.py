"""Some providers quote the key in their errors. A key that we hold must not reach a client that way."""

from tierwise.upstream.target import Answer

MASK = "[redacted]"
SHORTEST_SECRET = 12  # anything shorter is a placeholder such as "none", and may well be a word of an answer


class Redacted(Answer):
    def __init__(self, answer: Answer, key: str) -> None:
        self._answer, self._key, self._held_back = answer, key.encode(), b""
        self.status, self.is_stream, self.is_json = answer.status, answer.is_stream, answer.is_json
        # A cookie would be a session of the key's account.
        self.headers = [(name, self._masked(value)) for name, value in answer.headers if name != b"set-cookie"]

    async def chunk(self) -> bytes:
        while chunk := await self._answer.chunk():
            text = self._masked(self._held_back + chunk)
            begun = next((n for n in range(len(self._key) - 1, 0, -1) if text.endswith(self._key[:n])), 0)
            ready, self._held_back = text[: len(text) - begun], text[len(text) - begun :]
            if ready:
                return ready
        rest, self._held_back = self._held_back, b""
        return rest

    def close(self) -> None:
        self._answer.close()

    def _masked(self, text: bytes) -> bytes:
        return text.replace(self._key, MASK.encode()) if len(self._key) >= SHORTEST_SECRET else text
