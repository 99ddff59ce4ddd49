"""Whole responses of Gemini's API."""

from collections.abc import Sequence

from tierwise_core.apis.gemini import citations
from tierwise_core.apis.gemini.parts import one_answer, tidy_parts
from tierwise_core.apis.gemini.signatures import Sieve
from tierwise_core.apis.gemini.stream import USAGE, GeminiStream, is_blocked, parts_in, with_parts
from tierwise_core.apis.messages import Items
from tierwise_core.apis.replies import ReplyFormat, Screen, Stream, StreamOptions, number_at, object_at, objects
from tierwise_core.common import sse
from tierwise_core.common.exact_json import Json
from tierwise_core.common.usage import Usage

_OUTPUT_COUNTS = ("candidatesTokenCount", "thoughtsTokenCount")
_GROUNDING = "groundingMetadata"
_FINISHED = (None, "STOP")
_MAY_GO_ON = (*_FINISHED, "MAX_TOKENS")
_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    504: "DEADLINE_EXCEEDED",
}


class GeminiReplies(ReplyFormat):
    usage_field = USAGE

    def stream(self, options: StreamOptions) -> Stream:
        return GeminiStream(options)

    def answers(self, reply: Json) -> list[Items]:
        each_ones_parts = (tidy_parts(candidate.get("content")) for candidate in _candidates(reply))
        return [[one_answer(parts)] for parts in each_ones_parts if parts]

    def usage(self, reply: Json) -> Usage | None:
        """The prompt's count includes the cached tokens, but not what the provider's own tools gave the model."""
        usage = object_at(reply, USAGE)
        if "promptTokenCount" not in usage:
            return None
        from_tools = number_at(usage, "toolUsePromptTokenCount")
        tier = usage.get("serviceTier") or usage.get("trafficType")
        return Usage(
            prompt=number_at(usage, "promptTokenCount") + from_tools,
            cached=number_at(usage, "cachedContentTokenCount"),
            output=sum(number_at(usage, count) for count in _OUTPUT_COUNTS),
            is_size=not from_tools,
            terms=(str(tier).rpartition("_")[2].lower(),) if tier else (),
            searches=sum(map(_searches, _candidates(reply))),
        )

    def is_cut_short(self, reply: Json) -> bool:
        return is_blocked(reply) or any(each.get("finishReason") not in _FINISHED for each in _candidates(reply))

    def is_refused(self, reply: Json) -> bool:
        return is_blocked(reply) or any(each.get("finishReason") not in _MAY_GO_ON for each in _candidates(reply))

    def shown(self, rounds: Sequence[Json], screen: Screen) -> Json:
        last = rounds[-1]
        if len(_candidates(last)) != 1:  # such as an error
            return last
        candidate = _candidates(last)[0]
        parts: list[Json] = []
        citing = []
        for each in (each for reply in rounds for each in _candidates(reply)):
            citing.append(citations.shifted(each, citations.bytes_said(parts)))
            places = _add_shown_parts(each, screen, parts)
            if _GROUNDING in each:
                candidate = candidate | {_GROUNDING: _regrounded(object_at(each, _GROUNDING), places)}
        candidate = citations.with_citations_of(candidate, citing)
        if parts != parts_in(candidate):
            candidate = with_parts(candidate, parts)
        return last | {"candidates": [candidate]} | _summed_output(rounds)

    def own_reply(self, text: str, name: str, model: str, prompt_tokens: int) -> Json:
        candidate = with_parts({"finishReason": "STOP", "index": 0}, [{"text": text}])
        usage = self.spelled(Usage(prompt_tokens))
        return {"candidates": [candidate], USAGE: usage, "modelVersion": model, "responseId": name}

    def with_answer(self, own_reply: Json, answer: Items) -> Json:
        parts = [part for content in answer for part in tidy_parts(content)]
        return own_reply | {"candidates": [with_parts(_candidates(own_reply)[0], parts)]}

    def spelled(self, usage: Usage) -> Json:
        return {
            "promptTokenCount": usage.prompt,
            "cachedContentTokenCount": usage.cached,
            "candidatesTokenCount": usage.output,
            "totalTokenCount": usage.prompt + usage.output,
        }

    def events(self, own_reply: Json) -> list[bytes]:
        return [sse.event(own_reply, named=False)]

    def error(self, status: int, message: str) -> Json:
        name = _STATUSES.get(status, "INVALID_ARGUMENT" if status < 500 else "UNAVAILABLE")
        return {"error": {"code": status, "message": message, "status": name}}


def _candidates(reply: Json) -> list[Json]:
    return objects(reply.get("candidates"))


def _searches(candidate: Json) -> int:
    queries = object_at(candidate, _GROUNDING).get("webSearchQueries")
    return len(queries) if isinstance(queries, list) else 0


def _add_shown_parts(candidate: Json, screen: Screen, parts: list[Json]) -> dict[int, int]:
    """Adds what the client sees of a candidate to a list, and returns the index there of each of its parts."""
    sieve = Sieve(screen)
    places = {}
    for index, part in enumerate(parts_in(candidate)):
        shown = sieve.shown(part, part)
        if shown is not None:
            places[index] = len(parts)
            parts.append(shown)
    return places


def _regrounded(grounding: Json, places: dict[int, int]) -> Json:
    """A source is tied to the text that it supports by the index of that text's part."""
    if all(index == place for index, place in places.items()):
        return grounding
    supports = []
    for support in objects(grounding.get("groundingSupports")):
        segment = object_at(support, "segment")
        place = places.get(number_at(segment, "partIndex"), 0)
        supports.append(support | {"segment": segment | {"partIndex": place}})
    return grounding | {"groundingSupports": supports} if supports else grounding


def _summed_output(rounds: Sequence[Json]) -> Json:
    """Returns the last round's usage, if it has any, with the output of the earlier rounds added."""
    usage = dict(object_at(rounds[-1], USAGE))
    if not usage:
        return {}
    for count in _OUTPUT_COUNTS:
        earlier = sum(number_at(reply.get(USAGE), count) for reply in rounds[:-1])
        if earlier:
            usage[count] = number_at(usage, count) + earlier
            usage["totalTokenCount"] = number_at(usage, "totalTokenCount") + earlier
    return {USAGE: usage}
