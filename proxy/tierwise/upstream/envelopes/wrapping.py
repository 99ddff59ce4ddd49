"""Bodies and replies that a host puts inside an object of its own.

While we work on the inner object, the outer one's other fields ride along in it, under a name that no API uses.
"""

from tierwise_core.common.exact_json import Json

OUTER = "tierwise outer fields"


def turned_out(outer: Json, key: str, inner: Json) -> Json:
    """Returns the object that stands under a key, with the fields around it."""
    return inner | {OUTER: {name: value for name, value in outer.items() if name != key}}


def turned_in(turned: Json, key: str) -> Json:
    """Puts an object back under its key, among the fields that were around it. One of our own has none."""
    inner = dict(turned)
    outer: Json = inner.pop(OUTER, {})
    return outer | {key: inner} if inner else outer
