"""The freedoms of protobuf's JSON: two spellings of a name, nulls, one object for an array, two kinds of base64."""

import re
from typing import Any

from tierwise_core.apis.fields import Field
from tierwise_core.common.exact_json import Json

_UNDERSCORED = re.compile(r"_([a-z])")
_CAPITAL = re.compile(r"[A-Z]")


def camel(value: Any) -> Json:
    """Returns the fields that an object sets, with their names in camel case. Any other value has none."""
    if not isinstance(value, dict):
        return {}
    return {_camel_name(name): inner for name, inner in value.items() if inner is not None}


def spellings(*names: str) -> tuple[str, ...]:
    """Returns each of these names in camel case, and in snake case too."""
    both = (spelled for name in names for spelled in (name, _CAPITAL.sub(r"_\g<0>", name).lower()))
    return tuple(dict.fromkeys(both))


def as_spelled(field: Field, name: str) -> str:
    """Returns a name in the spelling by which it is set, if it is."""
    return next((spelled for spelled in spellings(name) if field(spelled) is not None), name)


def options(field: Field, name: str) -> Json:
    """Returns the fields of the object that has a name, in either spelling."""
    return camel(field(as_spelled(field, name)))


def listed(value: Any) -> list[Any]:
    """Returns the elements of what should be an array."""
    if isinstance(value, list):
        return value
    return [] if value is None else [value]


def standard_base64(data: Any) -> str:
    """Google's SDKs write bytes in the alphabet for URLs, even if they got them in the other."""
    text = str(data).replace("-", "+").replace("_", "/")
    return text + "=" * (-len(text) % 4)


def _camel_name(name: str) -> str:
    if "_" not in name:
        return name
    return _UNDERSCORED.sub(lambda found: found[1].upper(), name)
