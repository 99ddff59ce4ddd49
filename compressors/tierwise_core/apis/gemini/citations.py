"""A candidate cites sources by offsets into its text, and the client sees the text of earlier rounds before it."""

from collections.abc import Iterable

from tierwise_core.apis.gemini.parts import is_said
from tierwise_core.apis.replies import number_at, object_at, objects
from tierwise_core.common.exact_json import Json

_METADATA = "citationMetadata"
_LISTS = ("citationSources", "citations")  # at Google, and on Vertex


def bytes_said(parts: Iterable[Json]) -> int:
    return sum(len(part["text"].encode(errors="replace")) for part in parts if is_said(part))


def shifted(candidate: Json, offset: int) -> Json:
    """Returns a candidate whose citations allow for so many bytes of text before its own."""
    metadata = object_at(candidate, _METADATA)
    if not (offset and metadata):
        return candidate
    lists = {name: [_moved(each, offset) for each in objects(metadata[name])] for name in _LISTS if name in metadata}
    return candidate | {_METADATA: metadata | lists}


def with_citations_of(candidate: Json, rounds: list[Json]) -> Json:
    """Returns a candidate with the citations of each round's, which have been shifted."""
    lists: dict[str, list[Json]] = {}
    for metadata in (object_at(each, _METADATA) for each in rounds):
        for name in metadata.keys() & _LISTS:
            lists.setdefault(name, []).extend(objects(metadata[name]))
    return candidate | {_METADATA: object_at(candidate, _METADATA) | lists} if lists else candidate


def _moved(citation: Json, offset: int) -> Json:
    """A start of 0 is left out, and a citation with no end is about no place in the text."""
    if "endIndex" not in citation:
        return citation
    return citation | {name: number_at(citation, name) + offset for name in ("startIndex", "endIndex")}
