"""JSON that survives a round trip: huge integers, the spelling of floats, and half an emoji.

msgspec does the work where it can. It refuses half an emoji (a lone surrogate), which clients send when they cut a
text by its length, so each function has a slower way for that case.
"""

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
_TOO_MANY_DIGITS = 1000  # Python is slow to parse a huge integer, and at some length refuses
_CONTAINERS = (dict, list)

_SURROGATE = re.compile("[\ud800-\udfff]")
_SURROGATE_ESCAPE = re.compile(rb"\\u([dD])([89a-fA-F][0-9a-fA-F]{2})")
_MASKED_ESCAPE = re.compile(rb"\\u0(...)\xff(.)")

_exact_decoder = msgspec.json.Decoder(float_hook=Raw)
_plain_decoder = msgspec.json.Decoder()
_ShallowValue = list[Raw] | dict[str, Raw] | str | int | float | bool | None
_shallow_decoder = msgspec.json.Decoder(dict[str, _ShallowValue])
_fields_decoder = msgspec.json.Decoder(dict[str, Raw])
_elements_decoder = msgspec.json.Decoder(list[Raw])


def loads(raw: Bytes | str, exact: bool = True) -> Any:
    """Parses JSON, or raises BadJson. With `exact`, floats stay as they were spelled, as `Raw`."""
    decoder = _exact_decoder if exact else _plain_decoder
    try:
        try:
            value = decoder.decode(raw)
        except (msgspec.DecodeError, UnicodeEncodeError):
            value = _loads_with_surrogates(raw, exact)
    except RecursionError:
        raise BadJson(_TOO_DEEP) from None
    except ValueError as error:
        raise BadJson(str(error)) from None
    if len(raw) > 2 * MAX_DEPTH:  # each level takes two brackets
        _check_depth(value)
    return value


def object_in(raw: bytes | str) -> Json:
    """Returns the JSON object that some bytes hold, or an empty one if they hold anything else."""
    try:
        value = loads(raw)
    except BadJson:
        return {}
    return value if isinstance(value, dict) else {}


def dumps(value: Any, sort: bool = False) -> bytes:
    """Writes JSON with no spaces. Stored hashes are made of these bytes, so the layout must never change."""
    try:
        return msgspec.json.encode(value, order="sorted" if sort else None)
    except UnicodeEncodeError:
        return _dumps_with_surrogates(value, sort)


def split(raw: bytes) -> Json:
    """Parses an object one level deep. What its arrays and objects hold stays as unparsed slices of `raw`."""
    try:
        try:
            return _shallow_decoder.decode(raw)
        except msgspec.DecodeError:
            return _split_with_surrogates(raw)
    except RecursionError:
        raise BadJson(_TOO_DEEP) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise BadJson(str(error)) from None


def printable(text: str) -> str:
    """Replaces each half of an emoji, so that a text can be encoded as UTF-8."""
    if text.isascii():
        return text
    return _SURROGATE.sub("\ufffd", text)


def _loads_with_surrogates(raw: Bytes | str, exact: bool) -> Any:
    text = raw if isinstance(raw, str) else bytes(raw).decode()
    parse_float = Raw if exact else float
    return json.loads(text, parse_float=parse_float, parse_int=_integer, parse_constant=_refuse_constant)


def _integer(digits: str) -> int | Raw:
    if len(digits) >= _TOO_MANY_DIGITS:
        return Raw(digits)
    return int(digits)


def _refuse_constant(constant: str) -> None:
    raise ValueError(f"{constant} is not a JSON value")


def _dumps_with_surrogates(value: Any, sort: bool) -> bytes:
    if isinstance(value, dict):
        names = sorted(value) if sort else value
        fields = []
        for name in names:
            inner = dumps(value[name], sort)
            fields.append(dumps(name) + b":" + inner)
        return b"{%b}" % b",".join(fields)
    if isinstance(value, list | tuple):
        elements = [dumps(inner, sort) for inner in value]
        return b"[%b]" % b",".join(elements)
    return json.dumps(value).encode()


def _split_with_surrogates(raw: bytes) -> Json:
    """Hides surrogate escapes from the parser behind a byte that UTF-8 never uses, and restores them in each slice."""
    raw.decode()  # raises if that byte is there already
    masked = _SURROGATE_ESCAPE.sub(b"\\\\u0\\2\xff\\1", raw)
    fields: Json = {}
    for name, value in _fields_decoder.decode(masked).items():
        is_array = memoryview(value)[0] == ord("[")
        if is_array:
            fields[name] = [_unmasked(element) for element in _elements_decoder.decode(value)]
        else:
            fields[name] = _unmasked(value)
    return fields


def _unmasked(piece: Raw) -> Raw:
    return Raw(_MASKED_ESCAPE.sub(rb"\\u\2\1", bytes(piece)))


def _check_depth(value: Any) -> None:
    """Raises BadJson if a value nests so deeply that code which walks it might run out of stack."""
    if not isinstance(value, _CONTAINERS):
        return
    level = [value]
    for _ in range(MAX_DEPTH):
        level = _containers_in(level)
        if not level:
            return
    raise BadJson(_TOO_DEEP)


def _containers_in(level: list[Any]) -> list[Any]:
    found = []
    for container in level:
        children = container.values() if isinstance(container, dict) else container
        for child in children:
            if isinstance(child, _CONTAINERS):
                found.append(child)
    return found
