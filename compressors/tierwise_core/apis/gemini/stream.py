"""Streams of Gemini's API. Each chunk is a partial response, and no event marks the end."""

from typing import Any, NamedTuple

from tierwise_core.apis.gemini import citations
from tierwise_core.apis.gemini.partial_calls import PartialCall
from tierwise_core.apis.gemini.parts import CALL
from tierwise_core.apis.gemini.signatures import Sieve
from tierwise_core.apis.replies import Stream, as_changed, number_at, object_at, objects, without
from tierwise_core.common import sse
from tierwise_core.common.exact_json import Json, object_in
from tierwise_core.common.sse import Event

USAGE = "usageMetadata"


class _Chunk(NamedTuple):
    event: Event
    data: Json
    wholes: list[Json]  # for each part of its first candidate, the part that it is a piece of


class GeminiStream(Stream):
    """The usage may follow the chunk with the `finishReason`, so a round ends only with the provider's stream."""

    def begin_round(self) -> None:
        super().begin_round()
        self._candidates: dict[int, Json] = {}
        self._waiting: list[_Chunk] = []
        self._sieve: Sieve | None = None
        self._open_call: PartialCall | None = None
        earlier = (candidate for reply in self.earlier for candidate in objects(reply.get("candidates")))
        self._bytes_said = citations.bytes_said(part for candidate in earlier for part in parts_in(candidate))

    @property
    def is_complete(self) -> bool:
        if is_blocked(self.reply):
            return True
        candidates = self._candidates.values()
        return bool(candidates) and all(candidate.get("finishReason") for candidate in candidates)

    def feed(self, event: Event) -> bytes:
        payload = event.data or event.raw  # Google writes an error without the name of a field
        data = object_in(payload)
        if data.get("error"):
            return self.fail(event, payload)
        self._waiting.append(_Chunk(event, data, self._take(data)))
        if self.is_complete or (self._open_call and self.screen):
            return b""
        return self._released()

    def rest_of_round(self) -> bytes:
        return self._released(finishes=False)

    def close(self, shown: Json) -> bytes:
        usage = shown.get(USAGE) if self.earlier else None
        return self._released(usage=usage) + b"".join(event.raw for event in self.closing)

    def keep_alive(self) -> bytes:
        """Google's SDK for Python takes a comment for the start of an error."""
        return b"\n"

    def failure(self, error: Json) -> bytes:
        return sse.event(error, named=False)

    # Putting the reply together

    def _take(self, data: Json) -> list[Json]:
        """Adds a chunk to the reply, and returns what the parts of its first candidate have become there."""
        usage = object_at(self.reply, USAGE) | object_at(data, USAGE)
        self.reply |= without(data, "candidates") | ({USAGE: usage} if usage else {})
        wholes = [self._take_candidate(candidate) for candidate in objects(data.get("candidates"))]
        return wholes[0] if wholes else []

    def _take_candidate(self, piece: Json) -> list[Json]:
        index = number_at(piece, "index")
        if index not in self._candidates:
            self._candidates[index] = {"content": {"role": "model", "parts": []}}
            self.reply.setdefault("candidates", []).append(self._candidates[index])
        candidate = self._candidates[index]
        candidate |= {name: value for name, value in piece.items() if name != "content" and value != {}}
        return [self._take_part(part, candidate["content"]["parts"]) for part in parts_in(piece)]

    def _take_part(self, part: Json, parts: list[Json]) -> Json:
        self.has_output = True
        piece = part.get(CALL)
        if not isinstance(piece, dict) or not (self._open_call or piece.keys() & {"willContinue", "partialArgs"}):
            parts.append(part)
            return part

        if self._open_call is None:
            self._open_call = PartialCall()
            parts.append(self._open_call.part)
        whole = self._open_call.add(part)
        if not piece.get("willContinue"):
            self._open_call.finish()
            self._open_call = None
        return whole

    # Writing for the client

    def _released(self, finishes: bool = True, usage: Any = None) -> bytes:
        """Writes the chunks that wait. `usage` is that of all rounds, if there were several."""
        written = []
        for chunk in self._waiting:
            shown = self._shown(chunk, finishes)
            if shown is None:
                continue
            if usage and USAGE in shown:
                shown = shown | {USAGE: usage}
            written.append(as_changed(chunk.event, chunk.data, shown, named=False))
        self._waiting = []
        return b"".join(written)

    def _shown(self, chunk: _Chunk, finishes: bool) -> Json | None:
        """Returns a chunk as the client sees it, if it does. SDKs forget an answer in which a chunk has no parts."""
        candidates = objects(chunk.data.get("candidates"))
        if self.verbatim or not candidates:
            return chunk.data if finishes else None
        self._sieve = self._sieve or Sieve(self.screen)
        candidate = citations.shifted(candidates[0], self._bytes_said)
        own = parts_in(candidate)
        sifted = map(self._sieve.shown, own, chunk.wholes)
        parts = [part for part in sifted if part is not None]
        if finishes and parts == own and candidate is candidates[0]:
            return chunk.data
        if not finishes:
            candidate = without(candidate, "finishReason", "finishMessage")
            parts = [part for part in parts if part != {"text": ""}]
        if not parts and not candidate.get("finishReason"):
            return None
        return chunk.data | {"candidates": [with_parts(candidate, parts), *candidates[1:]]}


def parts_in(candidate: Json) -> list[Json]:
    return objects(object_at(candidate, "content").get("parts"))


def with_parts(candidate: Json, parts: list[Json]) -> Json:
    """Returns a candidate with other parts, or with an empty text if there are none."""
    return candidate | {"content": {"role": "model", "parts": parts or [{"text": ""}]}}


def is_blocked(reply: Json) -> bool:
    """Tells whether the provider has refused the prompt, which it does with a reply that has no candidate."""
    return bool(object_at(reply, "promptFeedback").get("blockReason"))
