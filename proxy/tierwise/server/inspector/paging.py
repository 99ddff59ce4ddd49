"""Reading what an address asks for, and showing long lists a page at a time."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import Request

PAGE_SIZE = 50

Item = TypeVar("Item")


@dataclass(frozen=True)
class Paged(Generic[Item]):
    items: list[Item]
    number: int
    has_more: bool


def query_text(request: Request, name: str) -> str:
    """Returns a value from the query without its NUL characters, which PostgreSQL refuses."""
    text = request.query_params.get(name, "")
    return text.replace("\0", "")


def number(request: Request, name: str, default: int = 1) -> int:
    """Returns a positive number from the path, or else from the query."""
    text = request.path_params.get(name) or request.query_params.get(name)
    text = text or str(default)
    if not re.fullmatch("[1-9][0-9]{0,14}", text):
        raise HTTPException(400, f"{name} must be a whole number from 1, not {text[:40]!r}")
    return int(text)


def items_needed(request: Request) -> int:
    """Returns how many items it takes to fill the page that is asked for, and to know if another follows."""
    return number(request, "page") * PAGE_SIZE + 1


def paged(request: Request, items: Iterable[Item]) -> Paged[Item]:
    """Picks out the page that is asked for, and reads no further than it must."""
    page = number(request, "page")
    start = (page - 1) * PAGE_SIZE
    found = list(itertools.islice(items, start, items_needed(request)))
    if page > 1 and not found:
        raise HTTPException(404, f"the list ends before page {page}")
    has_more = len(found) > PAGE_SIZE
    return Paged(found[:PAGE_SIZE], page, has_more)
