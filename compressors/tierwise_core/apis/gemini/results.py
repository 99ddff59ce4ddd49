"""A function's response. It is an object, where the other APIs have text."""

from typing import Any

from tierwise_core.apis.gemini.parts import MEDIA, RESULT
from tierwise_core.apis.gemini.spelling import camel
from tierwise_core.common.exact_json import Json, dumps, object_in
from tierwise_core.common.transcript import Outcome, Path, Result

_TEXT_KEYS = ("output", "result", "content", "text", "response", "error")  # under which clients put a tool's text


def result_part(result: Json, at: Path, call_id: str) -> Result:
    """Reads a response that only wraps a text as that text, and any other as JSON."""
    response = result.get("response", {})
    key = _text_key(result)
    failed = _has_failed(response)
    if key:
        return Result((*at, "response", key), response[key], call_id, failed)
    return Result((*at, "response"), dumps(response).decode(), call_id, failed)


def as_response(text: str, failed: bool) -> Json:
    """Returns what stands for a whole response: the text itself if that is still an object."""
    return object_in(text) or _wrapped(text, failed)


def our_result(call: Json, outcome: Outcome) -> Json:
    named = {key: call[key] for key in ("id", "name") if call.get(key)}
    return {RESULT: named | {"response": _wrapped(outcome.text, outcome.failed)}}


def replace_media(result: Json, marks: dict[int, str]) -> None:
    """Takes some media out of a result. No text may stand among them, so their marks go into its response."""
    media = result.pop("parts")
    kept = [part for index, part in enumerate(media) if index not in marks]
    if kept:
        result["parts"] = kept
    by_name = {_display_name(media[index]): mark for index, mark in marks.items()}
    response = _without_references(result.get("response", {}), by_name)
    result["response"] = response
    key = _text_key(result)
    if key:
        response[key] = "\n".join([response[key], *marks.values()])
    elif isinstance(response, dict):
        result["response"] = {"output": response, "media": list(marks.values())}


def _wrapped(text: str, failed: bool) -> Json:
    return {"error" if failed else "output": text}


def _has_failed(response: Any) -> bool:
    """Google's convention is a key called `error`. Beside other data, it may as well be a finding."""
    return isinstance(response, dict) and bool(response.get("error")) and response.keys() <= {"error", "name"}


def _text_key(result: Json) -> str | None:
    """Some clients repeat the function's name beside the text."""
    response = result.get("response")
    if not isinstance(response, dict):
        return None
    keys = [key for key, value in response.items() if (key, value) != ("name", result.get("name"))]
    if len(keys) == 1 and keys[0] in _TEXT_KEYS and isinstance(response[keys[0]], str):
        return str(keys[0])
    return None


def _display_name(part: Json) -> str:
    return "".join(str(camel(part.get(kind)).get("displayName", "")) for kind in MEDIA)


def _without_references(value: Any, marks: dict[str, str]) -> Any:
    """A response may point at one of its media by name, and a name that leads nowhere is refused."""
    if isinstance(value, list):
        return [_without_references(inner, marks) for inner in value]
    if not isinstance(value, dict):
        return value
    if str(value.get("$ref")) in marks:
        return marks[str(value["$ref"])]
    return {name: _without_references(inner, marks) for name, inner in value.items()}
