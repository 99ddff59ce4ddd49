"""JSON that survives a round trip: huge integers, the spelling of floats, and half an emoji."""

import json
import re
from typing import Any

import msgspec
from msgspec import Raw

MAX_DEPTH = 200

Json = dict[str, Any]
Bytes = bytes | Raw  # a Raw is a slice of the request that has not been copied


class BadJson(ValueError):
    """The bytes are not JSON that we accept; the message says why."""


_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"
_SURROGATE_ESCAPE = re.compile(rb"\\u([dD])([89a-fA-F][0-9a-fA-F]{2})")
_MASKED_ESCAPE = re.compile(rb"\\u0(...)\xff(.)")
_SURROGATE = re.compile("[\ud800-\udfff]")

_exact = msgspec.json.Decoder(float_hook=Raw)
_plain = msgspec.json.Decoder()
_shallow = msgspec.json.Decoder(dict[str, list[Raw] | dict[str, Raw] | str | int | float | bool | None])
_fields = msgspec.json.Decoder(dict[str, Raw])
_elements = msgspec.json.Decoder(list[Raw])


def loads(raw: Bytes | str, exact: bool = True) -> Any:
    """With `exact`, floats stay as they were spelled, as `Raw`."""
    try:
        try:
            value = (_exact if exact else _plain).decode(raw)
        except (msgspec.DecodeError, UnicodeEncodeError):  # only the standard library takes half an emoji
            text = raw if isinstance(raw, str) else bytes(raw).decode()
            value = json.loads(text, parse_float=Raw if exact else float, parse_int=_integer, parse_constant=_refuse)
    except RecursionError:
        raise BadJson(_TOO_DEEP) from None
    except ValueError as error:
        raise BadJson(str(error)) from None
    if len(raw) > 2 * MAX_DEPTH:
        _check_depth(value)
    return value


def object_in(raw: bytes | str) -> Json:
    """Empty unless the bytes are a JSON object."""
    try:
        value = loads(raw)
    except BadJson:
        return {}
    return value if isinstance(value, dict) else {}


def dumps(value: Any, sort: bool = False) -> bytes:
    order: Any = "sorted" if sort else None
    try:
        return msgspec.json.encode(value, order=order)
    except UnicodeEncodeError:
        return _dumps_with_surrogates(value, sort)


def split(raw: bytes) -> Json:
    """An object's fields, one level deep: the elements of each array stay unparsed slices of `raw`."""
    try:
        try:
            return _shallow.decode(raw)
        except msgspec.DecodeError:
            return _split_masked(raw)
    except RecursionError:
        raise BadJson(_TOO_DEEP) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise BadJson(str(error)) from None


def printable(text: str) -> str:
    """Text that can be encoded as UTF-8."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def _split_masked(raw: bytes) -> Json:
    """Hides surrogate escapes from the parser behind a byte that UTF-8 never uses, and restores them in each slice."""
    raw.decode()

    def restored(piece: Raw) -> Raw:
        return Raw(_MASKED_ESCAPE.sub(rb"\\u\2\1", bytes(piece)))

    fields = _fields.decode(_SURROGATE_ESCAPE.sub(b"\\\\u0\\2\xff\\1", raw))
    return {
        name: [restored(item) for item in _elements.decode(value)]
        if memoryview(value)[0] == ord("[")
        else restored(value)
        for name, value in fields.items()
    }


def _dumps_with_surrogates(value: Any, sort: bool) -> bytes:
    if isinstance(value, dict):
        pairs = sorted(value.items()) if sort else value.items()
        return b"{%b}" % b",".join(b"%b:%b" % (dumps(name), dumps(inner, sort)) for name, inner in pairs)
    if isinstance(value, list | tuple):
        return b"[%b]" % b",".join(dumps(inner, sort) for inner in value)
    return json.dumps(value).encode()


def _check_depth(value: Any) -> None:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        if not level:
            return
        children = (inner for outer in level for inner in (outer.values() if isinstance(outer, dict) else outer))
        level = [child for child in children if isinstance(child, dict | list)]
    if level:
        raise BadJson(_TOO_DEEP)


def _integer(digits: str) -> int | Raw:
    return int(digits) if len(digits) < 1000 else Raw(digits)


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not a JSON value")
