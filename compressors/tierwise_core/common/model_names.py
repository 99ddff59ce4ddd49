"""The names under which a price map may list a model."""

import re
from collections.abc import Container, Iterator
from typing import NamedTuple

_VENDORS = ("", "gemini/", "deepseek/", "moonshot/", "xai/", "mistral/")
_VARIANT_SUFFIX = re.compile(r"\[\w+\]$|:(free|beta|nitro|floor|online)$")
_DATE_SUFFIX = re.compile(r"[-@](\d{8}|\d{4}-\d\d-\d\d|latest|default)$")
_MINOR_VERSION = re.compile(r"(?:claude-[a-z]+-\d[-.]|(?:gpt|gemini|grok)-\d\.)(?P<minor>\d)(?!\d)")


class Listed(NamedTuple):
    name: str  # the model's own, in the map's spelling
    entry: str  # the key of its prices, which is another name if the model is newer than the map


def find_listed(model: str, listings: Container[str]) -> Listed | None:
    """Finds a model's entry. One that is a minor version ahead of the map takes that of the version before it."""
    entry = _entry(model, listings)
    if entry:
        return Listed(entry, entry)
    entry = _entry(_stepped(model, -1), listings)
    if entry:
        return Listed(_stepped(entry, 1), entry)
    return None


def _entry(model: str, listings: Container[str]) -> str | None:
    return next((name for name in _spellings(model) if name in listings), None)


def _spellings(model: str) -> Iterator[str]:
    """Gateways and clouds add a vendor, a date or a variant to a model's own name."""
    yield model
    _, _, without_vendor = model.rpartition("/")
    bare = _VARIANT_SUFFIX.sub("", without_vendor)
    dashed = bare.replace(".", "-")
    undated = _DATE_SUFFIX.sub("", bare)
    for name in (bare, dashed, undated):
        for vendor in _VENDORS:
            yield vendor + name
    yield f"openrouter/{model}"


def _stepped(model: str, step: int) -> str:
    """Returns a name with its minor version moved, or as it is if it has none."""
    found = _MINOR_VERSION.search(model)
    if not found:
        return model
    start, end = found.span("minor")
    return f"{model[:start]}{int(found['minor']) + step}{model[end:]}"
