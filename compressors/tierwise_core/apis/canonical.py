"""The pieces of canonical forms. They enter stored hashes, so their results must never change."""

from typing import Any

from tierwise_core.apis.blocks import LONG_BLOB, TEXT_TYPES, THINKING_TYPES, kind_of
from tierwise_core.common.exact_json import dumps, loads


def same_arguments(arguments: Any) -> Any:
    """Returns a call's arguments as a value, since clients parse them and write them again in their own layout."""
    try:
        text = arguments if isinstance(arguments, str) else dumps(arguments)
        return _whole_floats(loads(text, exact=False))
    except ValueError:
        return arguments


def same_content(content: Any) -> list[Any]:
    """Returns content as a list of blocks, without thinking, empty text or the fields that SDKs add to text."""
    if content is None:
        return []
    if not isinstance(content, list):
        content = [content]
    kept: list[Any] = []
    for block in content:
        kind = kind_of(block)
        if isinstance(block, str):
            if block:
                kept.append(block)
        elif kind in TEXT_TYPES:
            if block.get("text"):
                kept.append(block["text"])
        elif kind not in THINKING_TYPES:
            kept.append(without_nulls(block))
    return kept


def same_unknown(value: Any) -> str:
    """Returns a value of an unknown shape as JSON, with each long run of encoded data cut short."""
    return LONG_BLOB.sub(lambda blob: blob[0][: len(blob[0]) // 6], dumps(value).decode())


def without_nulls(value: Any) -> Any:
    """Returns an object without its null fields, and any other value as it is."""
    if not isinstance(value, dict):
        return value
    return {name: inner for name, inner in value.items() if inner is not None}


def _whole_floats(value: Any) -> Any:
    """Turns each 1.0 into 1, as JavaScript does when it writes JSON."""
    if isinstance(value, dict):
        return {name: _whole_floats(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [_whole_floats(inner) for inner in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value
