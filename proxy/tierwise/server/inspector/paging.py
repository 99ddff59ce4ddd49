"""Reading what an address asks for, and showing long lists a page at a time."""

import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import Request

from tierwise.archive.browse import Filter
from tierwise.archive.databases.database import Database
from tierwise.archive.typed_names import meant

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


def choice(request: Request, name: str, allowed: Sequence[Any]) -> Any:
    """Returns one of the allowed values from the query, or else the first of them."""
    text = request.query_params.get(name) or allowed[0]
    if text not in allowed:
        raise HTTPException(400, f"{name} must be one of {', '.join(allowed)}, not {text[:40]!r}")
    return text


def whose(request: Request, database: Database) -> Filter:
    typed = Filter(*(query_text(request, name) or None for name in Filter._fields))
    return meant(database, typed)


def window(request: Request) -> tuple[int, int]:
    """Returns how many items to skip, and how many to take: one more than a page, to know if another follows."""
    return (number(request, "page") - 1) * PAGE_SIZE, PAGE_SIZE + 1


def items_needed(request: Request) -> int:
    return sum(window(request))


def paged(request: Request, items: Iterable[Item]) -> Paged[Item]:
    """Picks out the page that is asked for, and reads no further than it must."""
    skipped, most = window(request)
    return page_of(request, list(itertools.islice(items, skipped, skipped + most)))


def page_of(request: Request, found: Sequence[Item]) -> Paged[Item]:
    """Makes a page of the items in its `window`."""
    page = number(request, "page")
    if page > 1 and not found:
        raise HTTPException(404, f"the list ends before page {page}")
    has_more = len(found) > PAGE_SIZE
    return Paged(list(found[:PAGE_SIZE]), page, has_more)
