"""The wiki as Markdown files. A page gives each fact's id in place of its quote, and so is shorter than the talk."""

import hashlib
import re
from collections.abc import Mapping
from urllib.parse import quote

import regex

from tierwise_core.memory.facts import Fact, day
from tierwise_core.memory.markdown.syntax import TITLE, escaped, list_item
from tierwise_core.memory.wiki import Page

_RESERVED = re.compile(r"index|con|prn|aux|nul|com\d|lpt\d")  # ours, and Windows'
_LETTERS = regex.compile(r"[\p{L}\p{N}][\p{L}\p{N}\p{M}]*")
_SLUG_BYTES = 80


def wiki_files(pages: Mapping[str, Page]) -> dict[str, str]:
    """Returns the text of the index and of each page, by file name."""
    links = {name: _link(page) for name, page in pages.items()}
    index = [f"# {TITLE}", ""]
    index += [f"- {link}" for link in links.values()]
    files = {"index.md": "\n".join(index) + "\n"}
    for name, page in pages.items():
        files[_file_name(name)] = _page_text(page, links)
    return files


def _page_text(page: Page, links: Mapping[str, str]) -> str:
    parts = [f"# {escaped(page.title)}"]
    if page.current:
        parts.append(_list(page.current, "since"))
    if page.earlier:
        parts.append("## Earlier")
        parts.append(_list(page.earlier, "from"))
    if page.links:
        others = ", ".join(links[name] for name in page.links)
        parts.append(f"See also: {others}")
    return "\n\n".join(parts) + "\n"


def _list(facts: list[Fact], start_word: str) -> str:
    items = [_item(fact, start_word) for fact in facts]
    return "\n".join(items)


def _item(fact: Fact, start_word: str) -> str:
    span = f"{start_word} {day(fact.true_from)}"
    if fact.true_until is not None:
        span += f" until {day(fact.true_until)}"
    item = list_item(fact.attribute, fact.value)
    return f"{item} ({span}, {fact.id})"


def _link(page: Page) -> str:
    address = quote(_file_name(page.name))
    return f"[{escaped(page.title)}]({address})"


def _file_name(name: str) -> str:
    """Returns a name of letters, digits and hyphens. A hash follows wherever those don't spell the whole name."""
    whole = "-".join(_LETTERS.findall(name)).encode()
    slug = whole[:_SLUG_BYTES].decode(errors="ignore")
    if slug.replace("-", " ") == name and not _RESERVED.fullmatch(slug):
        return f"{slug}.md"
    digest = hashlib.sha256(name.encode()).hexdigest()
    return f"{slug}_{digest[:8]}.md"
