"""Memory as Markdown: a file that people edit and that we read back, and a wiki that is only read.

In the file, what people see is a fact's latest version. A comment under it holds every version, so the difference
between the two is what was edited by hand.
"""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

import msgspec

from tierwise_core.common import format1
from tierwise_core.memory.conversion import exported_fact, working_fact
from tierwise_core.memory.facts import DAY, Fact, Owner, Refused, day, words
from tierwise_core.memory.wiki import Page

TITLE = "Tierwise memory"
DETAILS = ("since", "until", "state", "quote", "source")
_MARKUP = re.compile(r"[\\`*\[\]<>&|~#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_ESCAPE = re.compile(r"\\([!-/:-@\[-`{-~])|&#(\d{1,6});")
_HEADING = re.compile(r" {0,3}#{1,6}\s+(.*?)(?:\s+#+)?")
_ITEM = re.compile(r"(\s*)(?:[-*+\u2022]|\d{1,3}[.)])\s+(.*)")
_PAIR = re.compile(r"(?:\*\*)?([^:]+?)(?:\*\*)?\s*:(?:\*\*)?\s*(.*)")
_NAME = r"((?:\\.|[^\\,])*)"
_OWNER = re.compile(rf"(?i)tenant\s*:{_NAME}(?:,\s*user\s*:{_NAME})?(?:,\s*project\s*:{_NAME})?")
_VERSIONS = "<!-- versions "
_RESERVED = re.compile(r"index|con|prn|aux|nul|com\d|lpt\d")  # ours, and Windows'
_EARLIEST, _LATEST = -2_300_000_000, 220_000_000_000


class BadLine(Refused):
    def __init__(self, line: int, problem: object) -> None:
        super().__init__(f"line {line}: {problem}")


@dataclass
class Entry:
    """One fact as the file has it. One that was added by hand has no versions."""

    line: int
    owner: Owner | None
    subject: str
    attribute: str
    value: str
    details: dict[str, str] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)  # of each detail
    versions: list[Fact] = field(default_factory=list)


def written(histories: Sequence[Sequence[Fact]]) -> str:
    """Each history is the versions of one fact, oldest first."""
    lines, owner, subject = [f"# {TITLE}"], None, None
    for versions in sorted(histories, key=lambda h: (h[-1].owner, h[-1].key[0], h[-1].subject, h[-1].true_from)):
        fact = versions[-1]
        if fact.owner != owner:
            owner, subject = fact.owner, None
            lines += ["", f"## {_owner_heading(owner)}"]
        if fact.subject != subject:
            subject = fact.subject
            title = escaped(subject)
            lines += ["", "### " + (title.replace(":", "\\:", 1) if _is_owner(title) else title), ""]
        lines.append(f"- {escaped(fact.attribute)}: {escaped(fact.value)}")
        lines += [f"  - {name}: {escaped(text)}" for name, text in details(fact).items()]
        lines.append(f"  {_VERSIONS}{_packed(versions)} -->")
    return "\n".join(lines) + "\n"


def details(fact: Fact) -> dict[str, str]:
    shown = {
        "since": _time(fact.true_from),
        "until": "" if fact.expires is None else _time(fact.expires),
        "state": fact.state,
        "quote": fact.quote,
        "source": f"{fact.source} ({fact.origin})",
    }
    return {name: text for name, text in shown.items() if text}


def entries(text: str) -> list[Entry]:
    """Raises BadLine. Nothing that might be a fact is passed over."""
    found: list[Entry] = []
    owner, subject, entry, depth = None, "", None, 0
    for number, line in _content(text):
        heading, item = _HEADING.fullmatch(line), _ITEM.fullmatch(line.expandtabs(4))
        pair = _PAIR.fullmatch(item[2]) if item else None
        if heading:
            entry, subject = None, ""
            if _is_owner(heading[1]):
                owner = _owner(number, heading[1])
            elif heading[1] != TITLE or found or owner:
                subject = _plain(heading[1])
        elif line.lstrip().startswith(_VERSIONS):
            if entry is None or entry.versions:
                raise BadLine(number, "these versions belong to no fact; remove the line, or put its fact back")
            entry.versions = _unpacked(number, line.strip().removeprefix(_VERSIONS).removesuffix("-->"))
        elif not item or not pair:
            raise BadLine(number, "expected a heading, or one whole fact such as '- owner: Priya'")
        elif entry and len(item[1]) >= depth + 2:
            if (name := pair[1].lower()) not in DETAILS or name in entry.details:
                raise BadLine(number, f"under a fact go {', '.join(DETAILS)}, each once; {name[:40]!r} can't")
            entry.details[name], entry.lines[name] = _plain(pair[2]), number
        elif not subject:
            raise BadLine(number, "a fact needs a subject above it, such as '### Acme renewal'")
        elif pair[1].lower() in ("since", "until") and entry:
            raise BadLine(number, f"indent {pair[1]!r} by two spaces under its fact")
        else:
            entry, depth = Entry(number, owner, subject, _plain(pair[1]), _plain(pair[2])), len(item[1])
            found.append(entry)
    return found


def wiki_files(pages: Mapping[str, Page]) -> dict[str, str]:
    """By file name. A page gives each fact's id in place of its quote, and so is shorter than what was said."""
    names = {name: _file_name(name) for name in pages}

    def link(name: str) -> str:
        return f"[{escaped(pages[name].title)}]({quote(names[name])})"

    def item(fact: Fact, is_over: bool) -> str:
        until = "" if fact.true_until is None else f" until {day(fact.true_until)}"
        span = f"{'from' if is_over else 'since'} {day(fact.true_from)}{until}"
        return f"- {escaped(fact.attribute)}: {escaped(fact.value)} ({span}, {fact.id})"

    files = {"index.md": "\n".join([f"# {TITLE}", "", *(f"- {link(name)}" for name in pages)]) + "\n"}
    for name, page in pages.items():
        parts = [
            f"# {escaped(page.title)}",
            "\n".join(item(fact, is_over=False) for fact in page.current),
            "\n".join(["## Earlier\n", *(item(fact, is_over=True) for fact in page.earlier)]) if page.earlier else "",
            f"See also: {', '.join(map(link, page.links))}" if page.links else "",
        ]
        files[names[name]] = "\n\n".join(filter(None, parts)) + "\n"
    return files


def escaped(text: str) -> str:
    """Shows as typed, on one line."""
    marked = _MARKUP.sub(r"\\\g<0>", text)
    return "".join(
        f"&#{ord(each)};"
        if (not each.isprintable() and each <= "\uffff") or (each == " " and at in (0, len(marked) - 1))
        else each
        for at, each in enumerate(marked)
    )


def _plain(text: str) -> str:
    return _ESCAPE.sub(lambda found: found[1] or chr(int(found[2])), text.strip())


def _content(text: str) -> Iterator[tuple[int, str]]:
    """Without blank lines, rules, and people's own comments."""
    comment = 0
    for number, line in enumerate(text.split("\n"), 1):
        line = line.replace("\xa0", " ").rstrip().lstrip("\ufeff")
        if comment or (line.lstrip().startswith("<!--") and not line.lstrip().startswith(_VERSIONS)):
            comment = 0 if "-->" in line else comment or number
        elif line.strip(" -*_\x1a"):
            yield number, line
    if comment:
        raise BadLine(comment, "this comment is never closed")


def _is_owner(heading: str) -> bool:
    return bool(re.match(r"(?i)tenant\s*:", heading))


def _owner_heading(owner: Owner) -> str:
    names = {"tenant": owner.tenant} | ({"user": owner.user} if owner.audience == "user" else {})
    names |= {"project": owner.project} if owner.project else {}
    return ", ".join(f"{kind}: {escaped(name)}".replace(",", "\\,").rstrip() for kind, name in names.items())


def _owner(number: int, heading: str) -> Owner:
    if not (found := _OWNER.fullmatch(heading)) or not found[1].strip():
        raise BadLine(number, "write the owner as 'tenant: acme, user: ann, project: web'; the last two are optional")
    tenant, user, project = (_plain(name or "") for name in found.groups())
    return Owner(tenant, "user" if found[2] is not None else "project" if project else "tenant", user, project)


def _time(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ") if at % DAY else day(at)


def _packed(versions: Sequence[Fact]) -> str:
    """Each has only what differs from the one before."""
    whole = [msgspec.to_builtins(exported_fact(fact)) for fact in versions]
    changes = [
        {name: value for name, value in new.items() if name not in old or old[name] != value}
        for old, new in zip([dict[str, Any](), *whole], whole, strict=False)
    ]
    return json.dumps(changes, separators=(",", ":")).replace("<", "\\u003c").replace(">", "\\u003e")


def _unpacked(number: int, text: str) -> list[Fact]:
    versions, fields = list[Fact](), dict[str, Any]()
    try:
        for change in msgspec.json.decode(text.encode(), type=list[dict[str, Any]]):
            fields |= change
            versions.append(working_fact(msgspec.convert(fields, format1.Fact)))
    except (ValueError, RecursionError, msgspec.MsgspecError):
        versions = []
    if not versions or not _is_history(versions):
        raise BadLine(number, "the versions are damaged; restore the line, or remove it to enter the fact as new")
    return versions


def _is_history(versions: Sequence[Fact]) -> bool:
    first, numbers = versions[0], [fact.version for fact in versions]
    times = [at for f in versions for at in (f.true_from, f.expires, f.true_until, f.recorded, f.retired) if at]
    return (
        numbers == sorted(set(numbers))
        and all(_EARLIEST < at < _LATEST for at in times)
        and all((fact.retired is None) == (fact is versions[-1]) for fact in versions)
        and all(fact.number == first.version and fact.owner.tenant == first.owner.tenant for fact in versions)
        and all(0 < fact.edit <= fact.version < 10**12 and 0 <= fact.source.position < 2**31 for fact in versions)
    )


def _file_name(name: str) -> str:
    """Letters, digits and hyphens. A hash follows wherever those don't spell the whole name."""
    slug = "-".join(words(name)).encode()[:80].decode(errors="ignore")
    if slug.replace("-", " ") != name or _RESERVED.fullmatch(slug):
        slug = f"{slug}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return f"{slug}.md"
