"""The names under which a price map may list a model."""

import re
from collections.abc import Container, Iterator
from typing import NamedTuple

LONGEST_NAME = 200  # characters that we keep of one, since the client chooses it

_VENDORS = ("", "gemini/", "deepseek/", "moonshot/", "xai/", "mistral/")
_VARIANT_SUFFIX = re.compile(r"\[\w+\]$|:(free|beta|nitro|floor|online)$")
_DATE_SUFFIX = re.compile(r"[-@](\d{8}|\d{4}-\d\d-\d\d|latest|default)$")
_ON_BEDROCK = re.compile(r"(?:(?P<region>[a-z-]+)\.)?anthropic\.(?P<name>claude-.+?)(?:-v\d+(?::\w+)*)?")
_MINOR_VERSION = re.compile(r"(?:claude-[a-z]+-\d[-.]|(?:gpt|gemini|grok)-\d\.)(?P<minor>\d)(?!\d)")


class Listed(NamedTuple):
    name: str  # the model's own, in the map's spelling
    entry: str  # the key of its prices, which is another name if the model is newer than the map


class Tariff(NamedTuple):
    """Says which prices hold at a host that has its own for a model."""

    section: str = ""  # what the price map puts before the names of that host's models
    region: str = ""  # the map's term for a surcharge that applies, and that replies don't name


USUAL_TARIFF = Tariff()


def plain_name(model: str) -> str:
    """Returns the vendor's own name for Claude, from Bedrock's id or ARN. Any other name stays as it is."""
    found = _ON_BEDROCK.fullmatch(model.rpartition("/")[2])
    return found["name"] if found else model


def in_section(listed: Listed, section: str, listings: Container[str]) -> Listed:
    """Moves a model to a host's section of the map, if that has it too."""
    entry = section + listed.entry.rpartition("/")[2]
    return listed._replace(entry=entry) if section and entry in listings else listed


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
    yield from _bedrock_spellings(bare)


def _bedrock_spellings(model: str) -> Iterator[str]:
    """The map lacks some regions and versions. Those that it has for `us.` cost the same in nearly every region."""
    found = _ON_BEDROCK.fullmatch(model)
    if not found:
        return
    name = found["name"]
    if found["region"] not in (None, "global"):
        for region in (found["region"], "us"):
            yield from (f"{region}.anthropic.{name}{version}" for version in ("", "-v1", "-v1:0"))
    yield from _spellings(name)


def _stepped(model: str, step: int) -> str:
    """Returns a name with its minor version moved, or as it is if it has none."""
    found = _MINOR_VERSION.search(model)
    if not found:
        return model
    start, end = found.span("minor")
    return f"{model[:start]}{int(found['minor']) + step}{model[end:]}"
