"""The glossary: what has left view and is likely to be needed again, letter for letter.

Each mention scores, more if it is recent and much more if the model wrote it in an action. The best score for each
token gets in. Names count wherever they were seen; whole lines only if the model used them.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from tierwise_core.common.caches import BoundedCache
from tierwise_core.common.exact_json import BadJson, loads
from tierwise_core.common.transcript import Call, Part, Result, Text, Thinking, strings
from tierwise_core.conversation.history import History

NAME_SHARE = 0.3
SEEN_WEIGHT = 0.2
HALF_WEIGHT_AGE = 100  # messages
_CHARS_PER_TOKEN = 3.8
_MESSAGES_CONSIDERED = 800
_SEEN_TOKENS_CONSIDERED = 250_000
_CHARS_SCANNED = 60_000  # of one message
_RESULT_CHARS_SCANNED = 20_000  # a longer one has more names than the glossary has room
_SPACED = bytes(byte if re.match(rb"[\w./-]", bytes([byte])) else 32 for byte in range(256))
_ODD_WORD = re.compile(r" (?=[^ ]{7})([A-Z]?+[a-z.-]*+[^ ]++)")
_MIXED = re.compile(r"[a-z][A-Z]|[A-Za-z]\.?\d|\d[A-Za-z]|\d{7}")
_FENCED = re.compile(r"```\w*\n(.*?)```", re.DOTALL)


class _Literals(NamedTuple):
    """Joined by newlines, which takes a fraction of the memory of lists."""

    used_names: str
    used_lines: str
    deleted_lines: str  # by an edit, so they won't be needed again
    seen_names: str


_literals: BoundedCache[bytes, _Literals] = BoundedCache(8_000_000)


def glossary(history: History, visible: str, tokens: int) -> list[str]:
    """Lines of about `tokens` in all, that add nothing already in the `visible` text."""
    names: dict[str, float] = defaultdict(float)
    lines: dict[str, float] = defaultdict(float)
    deleted: set[str] = set()
    for age, index in enumerate(reversed(range(history.compaction_start, len(history))[-_MESSAGES_CONSIDERED:])):
        is_recent = history.tokens(index + 1) < _SEEN_TOKENS_CONSIDERED
        if not is_recent and history.info[index].role != "assistant":
            continue
        found, weight = _literals_of(history, index), 1 / (age + HALF_WEIGHT_AGE)
        for name in found.used_names.split():
            names[name] += weight
        if found.deleted_lines:
            deleted.update(line for line in found.deleted_lines.split("\n") if line not in lines)
        for line in found.used_lines.split("\n"):
            if line not in deleted:
                lines[line] += weight
        weight *= SEEN_WEIGHT
        for name in found.seen_names.split():
            names[name] += weight
    room = int(tokens * _CHARS_PER_TOKEN)
    chosen_lines = _best(lines, {"", *_lines(visible)}, int(room * (1 - NAME_SHARE)))
    text = "\n".join(chosen_lines)
    shown = set(_names(f"{visible}\n{text}"))
    shown.update([piece for name in shown if not name.isidentifier() for piece in _pieces(name)])
    chosen_names = _best(names, shown, room - len(text), are_names=True)
    return ([" ".join(sorted(chosen_names))] if chosen_names else []) + chosen_lines


def readable_text(parts: Iterable[Part]) -> str:
    return "\n".join(
        _arguments(part) if isinstance(part, Call) else part.text for part in parts if not isinstance(part, Thinking)
    )


def _best(scores: dict[str, float], shown: set[str], chars: int, are_names: bool = False) -> list[str]:
    """A name makes its own pieces redundant, as `os.path.join` does `path.join`."""
    ranked = sorted([(-score / (len(text) + 4), text) for text, score in scores.items() if text not in shown])
    chosen: set[str] = set()
    for _, text in ranked:
        if text in shown or (are_names and not _is_unguessable(text)):
            continue
        if (chars := chars - len(text) - 1) < 0:
            break
        chosen.add(text)
        if are_names and not text.isidentifier():
            shown.update(pieces := _pieces(text))
            for piece in chosen.intersection(pieces):
                chosen.remove(piece)
                chars += len(piece) + 1
    return [text for text in scores if text in chosen]


def _is_unguessable(name: str) -> bool:
    return "_" in name or "/" in name or _MIXED.search(name) is not None


def _pieces(name: str) -> list[str]:
    """The proper prefixes and suffixes of a dotted name or a path."""
    pieces, cut = list[str](), -1
    for segment in name.replace("/", ".").split(".")[:-1]:
        cut += len(segment) + 1
        pieces += (name[:cut], name[cut + 1 :])
    return pieces


def _literals_of(history: History, index: int) -> _Literals:
    info = history.info[index]
    if (found := _literals.get(info.identity)) is None:
        parts = history.parts(index)
        prose = "\n".join(_ends(part) for part in parts if isinstance(part, Text | Result))
        actions = [_arguments(part) for part in parts if isinstance(part, Call)]
        if not actions and info.role == "assistant":
            actions = _FENCED.findall(prose)
        action = "\n".join(actions)[:_CHARS_SCANNED]
        before = Counter(_lines("\n".join(_replaced(part) for part in parts if isinstance(part, Call))))
        uses = Counter(_lines(action))
        deleted = [line for line, times in uses.items() if before[line] >= times]
        found = _Literals(*map("\n".join, (_names(action), uses, deleted, _names(prose))))
        _literals.put(info.identity, found, 200 + sum(map(len, found)))
    return found


def _ends(part: Text | Result) -> str:
    text, most = part.text, _RESULT_CHARS_SCANNED if isinstance(part, Result) else _CHARS_SCANNED
    return (
        text
        if len(text) <= most
        else f"{text[: most * 3 // 4].rpartition(' ')[0]}\n{text[-most // 4 :].partition(' ')[2]}"
    )


def _arguments(call: Call) -> str:
    try:
        return "\n".join(strings(loads(call.text)))
    except BadJson:
        return call.text


def _replaced(call: Call) -> str:
    """The old side of an edit: an argument such as `old_string`, or the minus lines of a patch."""
    try:
        value = loads(call.text)
    except BadJson:
        value = call.text
    old = [inner for name, inner in value.items() if name.lower().startswith("old")] if isinstance(value, dict) else []
    patches = (text for text in strings(value) if "\n@@" in text)
    return "\n".join([*strings(old), *(line for patch in patches for line in patch.split("\n") if line[:1] == "-")])


def _names(text: str) -> list[str]:
    """All but short and plain words. The search is quickest when a space is all that can stand between them."""
    spaced = b" " + text.encode(errors="replace").translate(_SPACED)
    words = [word.strip("./-") for word in dict.fromkeys(_ODD_WORD.findall(spaced.decode()))]
    return [word for word in words if 6 < len(word) < 203]


def _lines(text: str) -> list[str]:
    found = [line.lstrip("+- \t").rstrip() for line in text.split("\n")]
    return [line for line in found if 28 <= len(line) <= 400]
