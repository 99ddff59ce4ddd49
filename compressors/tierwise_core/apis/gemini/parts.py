"""The parts of a content, in the one form in which we read and edit them."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from tierwise_core.apis.canonical import same_arguments
from tierwise_core.apis.gemini.spelling import camel, listed, standard_base64
from tierwise_core.common.exact_json import Json

CALL = "functionCall"
RESULT = "functionResponse"
SIGNATURE = "thoughtSignature"
MEDIA = ("inlineData", "fileData")

_PLAIN_TEXT = {"text", "thought"}


def tidy_parts(content: Any) -> list[Json]:
    """Returns a copy of a content's parts, with the names that we read in camel case."""
    return [_tidy(part) for part in listed(camel(content).get("parts"))]


def one_answer(parts: list[Json]) -> Json:
    """Makes one content of an answer's parts, and joins the text that a stream has cut.

    Google asks that a signed part is never joined to another.
    """
    joined: list[Json] = []
    for kind, run in groupby(parts, _plain_kind):
        if kind is None:
            joined += run
        elif text := "".join(part["text"] for part in run):
            joined.append({"text": text} | ({"thought": True} if kind == "thought" else {}))
    return {"role": "model", "parts": joined or parts[:1]}


def is_said(part: Json) -> bool:
    """Tells whether a part is text, and no summary of thinking."""
    return isinstance(part.get("text"), str) and not part.get("thought")


def is_media(part: Json) -> bool:
    return any(kind in part for kind in MEDIA)


def found_in(parts: list[Json], kind: str) -> dict[int, Json]:
    """Returns the calls or the results among some parts, each by its part's index."""
    return {index: part[kind] for index, part in enumerate(parts) if isinstance(part.get(kind), dict)}


def canonical_parts(parts: list[Json]) -> Iterator[Any]:
    """Leaves out thinking, signatures, ids and the cuts in a text, all of which clients drop, invent or change."""
    lasting = [part for part in parts if not part.get("thought") and not _is_empty(part)]
    for are_said, run in groupby(lasting, is_said):
        if are_said:
            yield "".join(part["text"] for part in run)
        else:
            yield from map(_canonical, run)


def _tidy(part: Any) -> Json:
    tidied = camel(part)
    for kind in (CALL, RESULT, *MEDIA):
        if isinstance(tidied.get(kind), dict):
            tidied[kind] = camel(tidied[kind])
    result = tidied.get(RESULT)
    if isinstance(result, dict) and "parts" in result:
        result["parts"] = tidy_parts(result)
    return tidied


def _plain_kind(part: Json) -> str | None:
    if not isinstance(part.get("text"), str) or not part.keys() <= _PLAIN_TEXT:
        return None
    return "thought" if part.get("thought") else "text"


def _is_empty(part: Json) -> bool:
    return not part.get("text") and part.keys() <= {*_PLAIN_TEXT, SIGNATURE}


def _canonical(part: Json) -> Any:
    call = part.get(CALL)
    if isinstance(call, dict) and "partialArgs" not in call:
        return [CALL, call.get("name"), same_arguments(call.get("args", {}))]
    result = part.get(RESULT)
    if isinstance(result, dict):
        media = list(canonical_parts(result.get("parts", [])))
        return [RESULT, result.get("name"), same_arguments(result.get("response")), media]
    blob = part.get("inlineData")
    if isinstance(blob, dict):
        return ["inlineData", blob.get("mimeType"), standard_base64(blob.get("data"))]
    return {name: camel(value) or value for name, value in part.items() if name not in (SIGNATURE, "thought")}
