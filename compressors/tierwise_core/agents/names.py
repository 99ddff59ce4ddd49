"""The paths, identifiers and ids in a message that a model could not guess, each letter for letter."""

import re
from typing import NamedTuple

from tierwise_core.common.caches import BoundedCache
from tierwise_core.common.exact_json import object_in
from tierwise_core.common.transcript import Call, Result, Text, strings
from tierwise_core.conversation.history import History, preamble_json

_SCANNED_CHARS = 30_000  # of one part; a longer one has more names than any glossary has room for
_SHORTEST = 8
_LONGEST = 200
# Splitting at spaces is far quicker than a pattern, so every ASCII character that no name holds becomes a space.
_SPACES = bytes(byte if byte > 127 or re.match(rb"[\w./@~-]", bytes([byte])) else 32 for byte in range(256))
_WORD = re.compile(r"[\w./@~-]+")
_UNGUESSABLE = re.compile(r"[^\W_]_|_[^\W_]|\w/\w|^/\w|[a-z][A-Z]|[A-Za-z][.-]?\d|\d[A-Za-z]|\d{7}")
_MEASUREMENT = re.compile(r"-?[\d.]+[a-zA-Zµ]{1,3}|-?\d+\.\d+")
_FENCED = re.compile(r"```\w*\n(.*?)```", re.DOTALL)


class Names(NamedTuple):
    """Each is joined by spaces, which takes a fraction of the memory of a list."""

    used: str  # by the model, in an action
    seen: str


_names: BoundedCache[bytes, Names] = BoundedCache(8_000_000)


def names_of(history: History, index: int) -> Names:
    message = history.info[index]
    found = _names.get(message.identity)
    if found is not None:
        return found
    prose = []
    actions: list[str] = []
    for part in history.parts(index):
        if isinstance(part, Call):
            arguments = object_in(part.text)
            actions += [*arguments, *strings(arguments or part.text)]
        elif isinstance(part, Text | Result):
            prose.append(_ends(part.text))
    if message.acts_in_text:
        actions += _FENCED.findall("\n".join(prose))
    used = " ".join(names_in(_ends("\n".join(actions))))
    seen = " ".join(names_in("\n".join(prose)))
    return _names.put(message.identity, Names(used, seen), 200 + len(used) + len(seen))


def names_in_preamble(history: History) -> list[str]:
    """Lists the names in the system text and the tools' schemas, which never leave the view."""
    key = history.preamble.identity
    found = _names.get(key)
    if found is None:
        text = preamble_json(history.body).decode(errors="replace").replace("\\n", " ")
        seen = " ".join(names_in(text))
        found = _names.put(key, Names("", seen), 200 + len(seen))
    return found.seen.split()


def names_in(text: str) -> list[str]:
    spaced = text.encode(errors="replace").translate(_SPACES).decode()
    long_words = [word for word in dict.fromkeys(spaced.split()) if len(word) >= _SHORTEST]
    if not spaced.isascii():
        long_words = _WORD.findall(" ".join(long_words))
    trimmed = dict.fromkeys(word.rstrip(".-") for word in long_words)
    return list(filter(_is_name, trimmed))


def _is_name(word: str) -> bool:
    if not _SHORTEST <= len(word) <= _LONGEST:
        return False
    return _UNGUESSABLE.search(word) is not None and _MEASUREMENT.fullmatch(word) is None


def _ends(text: str) -> str:
    """Cuts the middle out of a long text, between words."""
    if len(text) <= _SCANNED_CHARS:
        return text
    head = text[: _SCANNED_CHARS * 3 // 4].rpartition(" ")[0]
    tail = text[-_SCANNED_CHARS // 4 :].partition(" ")[2]
    return f"{head}\n{tail}"
