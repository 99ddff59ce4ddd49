"""Finds the model in a request that we only pass on, such as one for embeddings, so that it can follow its route."""

import codecs
import re
from urllib.parse import unquote

import msgspec

_IN_PATH = re.compile(r"/deployments/([^/]+)|/models/(.+?)(?::[a-z]+[A-Z]\w+)?$|^/model/([^/]+)/")
_TAKES_FORM = re.compile(r"/(audio|images|videos)(/|$)")  # other forms are uploads, which may be of any size
_IN_FORM = re.compile(rb'[; ]name="?model"?\r\n(?:[^\r\n]{1,200}\r\n){0,4}\r\n([^\r\n]{1,200})\r\n')


class _Named(msgspec.Struct):
    model: str = ""


def in_path(path: str) -> str:
    found = _IN_PATH.search(path)
    return unquote(found[found.lastindex or 0]) if found else ""


def may_be_in_body(path: str, content_type: str) -> bool:
    if content_type.lower().startswith("multipart/"):
        return _TAKES_FORM.search(path) is not None
    return "/files" not in path and "/upload" not in path


def in_body(body: bytes) -> str:
    """Returns the `model` of a JSON object or of a form, or else an empty name."""
    try:
        return msgspec.json.decode(body.removeprefix(codecs.BOM_UTF8), type=_Named).model
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        found = _IN_FORM.search(body)
        return found[1].decode(errors="replace") if found else ""
