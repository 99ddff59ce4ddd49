"""Citations in the Converse API."""

import hashlib
import re
from collections.abc import Iterator
from typing import Any

from tierwise_core.apis.citations import CitationFormat, Renumber
from tierwise_core.apis.converse.blocks import answer_blocks, blocks_of, member, output
from tierwise_core.apis.messages import Items
from tierwise_core.apis.replies import number_at, object_at, objects
from tierwise_core.common.exact_json import Json, dumps
from tierwise_core.common.transcript import Source

_NUMBER_FIELDS = {"document": "documentIndex", "searchResult": "searchResultIndex"}  # by the kind of source


class ConverseCitations(CitationFormat):
    source_sign = re.compile(rb'"(?:document|searchResult)"')
    citation_sign = re.compile(rb'"citationsContent"')

    def sources(self, items: Items) -> list[Source]:
        return list(_sources_in(items[0]))

    def renumbered(self, holder: Json, renumber: Renumber) -> Json:
        if answer_blocks(holder):
            return holder | output(_renumbered_blocks(answer_blocks(holder), renumber))
        if blocks_of(holder):
            return holder | {"content": _renumbered_blocks(blocks_of(holder), renumber)}
        return holder


def renumbered(citation: Json, renumber: Renumber) -> Json | None:
    """Returns a citation with another number, or None if it gets none."""
    place, location = member(citation.get("location"))
    for kind, field in _NUMBER_FIELDS.items():
        if isinstance(location, dict) and isinstance(location.get(field), int):
            number = renumber(kind, number_at(location, field))
            if number is None:
                return None
            return citation | {"location": {place: location | {field: number}}}
    return citation


def _renumbered_blocks(blocks: list[Json], renumber: Renumber) -> list[Json]:
    """A passage that has lost all its citations becomes plain text."""
    changed = []
    for block in blocks:
        passage = object_at(block, "citationsContent")
        citations = [renumbered(citation, renumber) for citation in objects(passage.get("citations"))]
        kept = [citation for citation in citations if citation is not None]
        if kept:
            changed.append({"citationsContent": passage | {"citations": kept}})
        elif citations and blocks_of(passage):
            changed += blocks_of(passage)
        else:
            changed.append(block)
    return changed


def _sources_in(holder: Any) -> Iterator[Source]:
    for block in blocks_of(holder):
        kind, value = member(block)
        if kind == "toolResult":
            yield from _sources_in(value)
        elif kind in _NUMBER_FIELDS and isinstance(value, dict):
            told_by = [value.get(name) for name in ("source", "title", "context", "content")]  # a copy has a new name
            yield Source(kind, hashlib.sha256(dumps(told_by, sort=True)).digest())
