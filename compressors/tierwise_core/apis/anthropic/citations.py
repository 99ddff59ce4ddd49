"""Citations in the Messages API."""

import hashlib
import re
from collections.abc import Iterator
from typing import Any

from tierwise_core.apis.blocks import kind_of
from tierwise_core.apis.citations import CitationFormat, Renumber
from tierwise_core.apis.messages import Items
from tierwise_core.apis.replies import number_at, without
from tierwise_core.common.exact_json import Json, dumps
from tierwise_core.common.transcript import Source

_NUMBER_FIELDS = {"document": "document_index", "search_result": "search_result_index"}  # by the kind of source


class AnthropicCitations(CitationFormat):
    source_sign = re.compile(rb'"(?:document|search_result)"')
    citation_sign = re.compile(rb'_index"')

    def sources(self, items: Items) -> list[Source]:
        return list(_sources_in(items))

    def renumbered(self, holder: Json, renumber: Renumber) -> Json:
        content = holder.get("content")
        if not isinstance(content, list):
            return holder
        return holder | {"content": [renumbered(block, renumber) for block in content]}


def renumbered(block: Any, renumber: Renumber) -> Any:
    """Returns a block with other numbers in its citations, less those that get none."""
    citations = block.get("citations") if isinstance(block, dict) else None
    if not citations or not isinstance(citations, list):
        return block
    kept = []
    for citation in citations:
        kept += _renumbered_citation(citation, renumber)
    if not kept:
        return without(block, "citations")
    return block | {"citations": kept}


def _renumbered_citation(citation: Any, renumber: Renumber) -> list[Any]:
    for kind, field in _NUMBER_FIELDS.items():
        if isinstance(citation, dict) and isinstance(citation.get(field), int):
            number = renumber(kind, number_at(citation, field))
            return [] if number is None else [citation | {field: number}]
    return [citation]


def _sources_in(content: Any) -> Iterator[Source]:
    """Finds those in results too, whether of the app's tools or of the provider's."""
    if isinstance(content, list):
        for block in content:
            yield from _sources_in(block)
    elif kind_of(content) in _NUMBER_FIELDS:
        told_by = [content.get(name) for name in ("source", "title", "context", "content")]
        yield Source(content["type"], hashlib.sha256(dumps(told_by, sort=True)).digest())
    elif isinstance(content, dict):
        yield from _sources_in(content.get("content"))
