"""Finds the pictures, documents and sounds that JSON holds in base64, so that they are never taken for text."""

import re
from collections.abc import Callable
from itertools import chain
from typing import Any

from tierwise_core.common.transcript import File

PDF_START = "JVBER"  # "%PDF" in base64

# How files of each kind start, in base64.
_KINDS = {
    "image": ("iVBORw0KGg", "/9j/", "R0lGOD"),
    "pdf": (PDF_START,),
    "audio": ("SUQz", "T2dnUw", "ZkxhQw"),
}
_OTHER_STARTS = ("UklGR", "UEsDB")  # RIFF and zip, which may hold several kinds
_DATA_URL = r"data:(?P<type>[\w/+.-]{0,100})(?:;[\w=.-]{1,100}){0,3};base64,"
_URL_START = re.compile(_DATA_URL)
_SHORTEST_CHARS = 256  # in a field that doesn't say what it holds, less is more likely an id
_ENCODED = re.compile(rf"[A-Za-z0-9+/=\r\n]{{{_SHORTEST_CHARS}}}")
_STARTS = "|".join(chain(_OTHER_STARTS, *_KINDS.values()))
_IN_TEXT = re.compile(rf"(?:{_DATA_URL}|{_STARTS})[A-Za-z0-9+/]{{{_SHORTEST_CHARS},}}=*")
_ALL_AS_A = re.sub(rb"[A-Za-z0-9+/]", b"A", bytes(range(256)))  # a table that turns each letter of base64 into A

_DATA_FIELDS = frozenset({"data", "file_data", "result", "b64_json", "base64", "bytes", "blob"})
_TYPE_FIELDS = ("media_type", "mime_type", "mimeType")
_TEXT_FIELDS = frozenset({"text", "stdout", "stderr", "arguments"})  # the model reads these letter by letter


def split_files(value: Any) -> tuple[Any, tuple[File, ...]]:
    """Returns a copy of parsed JSON in which each file is replaced by its kind in brackets, and those files."""
    files: list[File] = []
    return _without_files(value, files), tuple(files)


def without_encoded(text: str, mark: Callable[[str], str] = "[{}]".format) -> str:
    """Replaces each file that a text spells out in base64. `mark` writes what stands in for a kind of file."""
    letters = text.encode(errors="replace").translate(_ALL_AS_A)
    if b"A" * _SHORTEST_CHARS not in letters:  # few texts have so long a run, and this is far quicker than the pattern
        return text
    return _IN_TEXT.sub(lambda found: mark(file_from(found[0], "").kind), text)


def _without_files(value: Any, files: list[File]) -> Any:
    if isinstance(value, list):
        return [_without_files(inner, files) for inner in value]
    if not isinstance(value, dict):
        return value
    copy = {}
    for name, inner in value.items():
        if isinstance(inner, str) and _is_file(value, name):
            files.append(file_from(inner, _declared_type(value)))
            copy[name] = f"[{files[-1].kind}]"
        else:
            copy[name] = _without_files(inner, files)
    return copy


def _is_file(holder: dict[str, Any], name: str) -> bool:
    if name in _TEXT_FIELDS or holder.get("type") == "text":
        return False
    if _URL_START.match(holder[name]):
        return True
    if name not in _DATA_FIELDS:
        return False
    return holder.get("type") == "base64" or _ENCODED.match(holder[name]) is not None


def _declared_type(holder: dict[str, Any]) -> str:
    """Returns the media type that stands beside a file's data. Generated pictures and sounds name only a format."""
    for field in _TYPE_FIELDS:
        if isinstance(holder.get(field), str):
            return str(holder[field])
    if holder.get("type") == "image_generation_call":
        return "image/"
    return "audio/" if "format" in holder or "transcript" in holder else ""


def file_from(spelled: str, media_type: str) -> File:
    """Describes a file that is given in base64, or as a data URL."""
    start = 0
    url = _URL_START.match(spelled)
    if url:
        start = url.end()
        media_type = url["type"]
    kind = _kind(spelled[start : start + _SHORTEST_CHARS], media_type)
    size = (len(spelled) - start) * 3 // 4
    return File(kind, size, spelled[start:] if kind == "pdf" else "")


def _kind(opening: str, media_type: str) -> str:
    """Goes by the file's own start before its media type, which clients often get wrong."""
    for kind, starts in _KINDS.items():
        if opening.startswith(starts):
            return kind
    family, _, subtype = media_type.partition("/")
    if subtype == "pdf":
        return "pdf"
    if family in ("image", "audio", "video"):
        return family
    is_text = family == "text" or subtype in ("json", "xml")
    return "text file" if is_text else "file"
