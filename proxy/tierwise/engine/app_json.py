"""Takes JSON in any form in which an app may hold it: bytes, text, plain data, or the objects of an official SDK."""

from collections.abc import Mapping

from tierwise_core.common.exact_json import BadJson, Json, dumps, loads


def as_bytes(value: object) -> bytes:
    """Returns the bytes that an SDK would post. Raises ValueError if the value holds something that is not JSON."""
    if isinstance(value, bytes):
        return value
    if isinstance(value, str):
        return value.encode(errors="backslashreplace")  # half an emoji becomes its JSON escape
    try:
        return dumps(value)
    except TypeError:
        return dumps(_plain(value))


def as_object(value: object) -> Json:
    """Returns a response as a dict. Raises ValueError if it is not a JSON object."""
    if isinstance(value, dict):
        return value
    parsed = loads(as_bytes(value), exact=False)
    if not isinstance(parsed, dict):
        raise BadJson("a response must be a JSON object")
    return parsed


def _plain(value: object) -> object:
    """Replaces each of an SDK's objects by the fields that the provider gave it, as the SDK does when it posts one."""
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, Mapping):
        return {name: _plain(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    if hasattr(value, "model_dump"):
        local_fields = getattr(value, "__api_exclude__", None)
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude=local_fields)
    raise BadJson(f"an object of type {type(value).__name__} can't be sent as JSON")
