"""The paths, identifiers and ids in a message that a model could not guess, each letter for letter."""

import re
from typing import NamedTuple

from tierwise_core.common.exact_json import object_in
from tierwise_core.common.media import without_encoded
from tierwise_core.common.transcript import Call, Result, Text, strings
from tierwise_core.common.working_set import WorkingSet
from tierwise_core.conversation.history import History, preamble_json

_SCANNED_CHARS = 30_000  # of one part; a longer one has more names than any glossary has room for
_TAIL_CHARS = _SCANNED_CHARS // 4
_SHORTEST = 8
_LONGEST = 200
_ENTRY_BYTES = 200  # that an entry of the cache takes, besides its names
# Splitting at spaces is far quicker than a pattern, so every ASCII character that no name holds becomes a space.
_EVERY_BYTE = bytes(range(256))
_SPACES = re.sub(rb"[^\w./@~\x80-\xff-]", b" ", _EVERY_BYTE)
_WORD = re.compile(r"[\w./@~-]+")
_UNGUESSABLE = re.compile(r"[^\W_]_|_[^\W_]|\w/\w|^/\w|[a-z][A-Z]|[A-Za-z][.-]?\d|\d[A-Za-z]|\d{7}")
_BLOB_IDS = re.compile(r"[0-9a-f]{7,}\.\.[0-9a-f]{7,}")  # at the head of each file in a diff
_MEASUREMENT = re.compile(r"-?[\d.]+[a-zA-Zµ]{1,3}|-?\d+\.\d+")
_FENCED = re.compile(r"```\w*\n(.*?)```", re.DOTALL)


class Names(NamedTuple):
    """Each is joined by spaces, which takes a fraction of the memory of a list."""

    used: str  # by the model, in an action
    seen: str


_names: WorkingSet[bytes, Names] = WorkingSet(8_000_000, 32_000_000)  # bytes


def names_of(history: History, index: int) -> Names:
    """Returns the names in a message, which are looked for only the first time."""
    if index in history.hidden:  # in another conversation, the same message may be for the model
        return Names(used="", seen="")
    identity = history.info[index].identity
    names = _names.get(identity)
    if names is None:
        names = _found_in(history, index)
        size = _ENTRY_BYTES + len(names.used) + len(names.seen)
        _names.put(identity, names, size)
    return names


def _found_in(history: History, index: int) -> Names:
    texts = []
    actions: list[str] = []
    for part in history.parts(index):
        if isinstance(part, Call):
            arguments = object_in(part.text)
            actions += arguments.keys()
            actions += strings(arguments or part.text)
        elif isinstance(part, Text | Result):
            texts.append(_ends(without_encoded(part.text)))
    prose = "\n".join(texts)
    if history.info[index].acts_in_text:
        actions += _FENCED.findall(prose)
    acted = _ends(without_encoded("\n".join(actions)))
    used = " ".join(names_in(acted))
    seen = " ".join(names_in(prose))
    return Names(used, seen)


def names_in_preamble(history: History) -> list[str]:
    """Lists the names in the system text and the tools' schemas, which never leave the view."""
    key = history.preamble.identity
    found = _names.get(key)
    if found is None:
        packed = preamble_json(history.body).decode(errors="replace")
        text = packed.replace("\\n", " ")
        seen = " ".join(names_in(text))
        found = Names(used="", seen=seen)
        _names.put(key, found, _ENTRY_BYTES + len(seen))
    return found.seen.split()


def names_in(text: str) -> list[str]:
    """Lists the names in a text, each once."""
    return list(filter(is_name, long_words_in(text)))


def long_words_in(text: str) -> list[str]:
    """Lists the words that may be names, each once. Telling which of them are takes as long again."""
    spaced = text.encode(errors="replace").translate(_SPACES)
    distinct = {word: None for word in spaced.split() if len(word) >= _SHORTEST}
    words: list[str] = []
    for word in map(bytes.decode, distinct):
        words += [word] if word.isascii() else _WORD.findall(word)
    return list({word.rstrip(".-"): None for word in words})


def is_name(word: str) -> bool:
    if not _SHORTEST <= len(word) <= _LONGEST:
        return False
    if word.isalpha() and word[1:].islower():  # most words are plain, and this is far quicker than the pattern
        return False
    if not _UNGUESSABLE.search(word) or _BLOB_IDS.fullmatch(word):
        return False
    return not _MEASUREMENT.fullmatch(word)


def _ends(text: str) -> str:
    """Cuts the middle out of a long text, between words."""
    if len(text) <= _SCANNED_CHARS:
        return text
    start = text[: _SCANNED_CHARS - _TAIL_CHARS]
    end = text[-_TAIL_CHARS:]
    head = start.rpartition(" ")[0]
    tail = end.partition(" ")[2]
    return f"{head}\n{tail}"
