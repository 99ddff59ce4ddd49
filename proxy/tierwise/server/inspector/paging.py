"""Numbers in addresses, and long lists a page at a time."""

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


def number(request: Request, name: str, default: int = 1) -> int:
    """From the path, or else the query."""
    text = request.path_params.get(name) or request.query_params.get(name) or str(default)
    if not re.fullmatch("[1-9][0-9]{0,14}", text):
        raise HTTPException(400, f"{name} must be a whole number from 1, not {text[:40]!r}")
    return int(text)


def needed(request: Request) -> int:
    """How many items it takes to fill the page that is asked for, and to know if another follows."""
    return number(request, "page") * PAGE_SIZE + 1


def paged(request: Request, items: Iterable[Item]) -> Paged[Item]:
    end = needed(request)
    found = list(itertools.islice(items, end - PAGE_SIZE - 1, end))
    page = number(request, "page")
    if page > 1 and not found:
        raise HTTPException(404, f"the list ends before page {page}")
    return Paged(found[:PAGE_SIZE], page, len(found) > PAGE_SIZE)
