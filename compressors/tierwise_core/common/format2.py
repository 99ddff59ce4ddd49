"""Format 2: what it holds beyond format 1, whose other structs and recipes still apply.

Once it is released, never edit this file. `tests/released/test_format2.py` pins it with literal bytes.
"""

import hmac
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from tierwise_core.common import format1
from tierwise_core.common.exact_json import dumps

_KEY_BYTES = 16
_LOT_BYTES = 6  # a float holds them exactly
_SHORT_BYTES = 8
_MARK_BYTES = 4
_NAME_CHARS = 200  # `storable_name` has cut a longer one


class Cached(Struct, frozen=True, array_like=True):
    lane: int
    position: int
    used: int
    lifetime: int
    is_exact: int


class Account(Struct, frozen=True, array_like=True):
    """An array, since every request stores one."""

    direct_cache: tuple[Cached, ...] = ()
    view_cache: tuple[Cached, ...] | None = None  # None if it is the same
    direct_cost: int = 0
    view_cost: int = 0
    summarised: int = 0
    lead: int = 0
    unread: int = 0
    stake: int = 0
    sent_ratio: float = 0.0
    direct_ratio: float = 0.0
    answered: int = 0


class State(Struct, frozen=True, omit_defaults=True):
    """A request's state, in JSON. It reads a state of format 1 too, whose fields keep their names."""

    shadow: bool = False
    account: Account = Account()
    length: int = 0
    tail: int = 0
    at: float = 0.0
    preamble: bytes = b""
    left: tuple[tuple[bytes, int], ...] = ()
    wait_for: int = 0
    scale: float = 1.0
    model: str = ""
    window: int | None = None
    window_until: float = 0.0
    unedited_until: float = 0.0
    counted: int = 0
    received: int = 0
    planned: int = 0
    hinted: int = 0


class Detour(Struct, frozen=True, array_like=True):
    """How the provider can go on from a response whose id, as the client has it, would not do. In MessagePack."""

    response: str  # the id to name in its place
    results: tuple[bytes, ...] = ()  # for the calls in it that the client never saw; they quote nothing


class Place(Struct, frozen=True, array_like=True):
    """Where a request's messages lie in the tree, if not as format 1 would have them. In MessagePack."""

    root: bytes = b""  # the parent of its first message, if that is not the root of its scope
    pinned: int = 0  # messages before those that the client has dropped
    skipped: int = 0  # messages that it has dropped
    last_pinned: bytes = b""  # these two are nodes
    last_skipped: bytes = b""


class Tombstone(Struct, frozen=True, array_like=True):
    """A forgotten fact, in MessagePack. It reads one of format 1 too, which lacks the last field."""

    subject: format1.PhraseHash
    value: format1.PhraseHash
    quote: format1.PhraseHash
    node: bytes
    format: Literal[1, 2] = 1  # 2 if the phrases were split by `folding.words`


class FactLinks(Struct, frozen=True, omit_defaults=True):
    """The fields that a fact in exported Markdown has beside those of format 1. In JSON."""

    speaker: tuple[str, str] | None = None  # a user and a project of its tenant
    corrects: int | None = None
    ends: int | None = None


class Spent(Struct, frozen=True):
    """The tokens and dollars of one call to a model."""

    prompt: int
    cached: int
    written: int
    output: int
    cost: float


class Failure(Struct, frozen=True, omit_defaults=True):
    """Why a post got no whole answer."""

    kind: Literal["refused", "in_answer", "broke_off", "unreachable", "client_left", "interrupted"]
    status: int | None = None
    message: str = ""


class Lookup(Struct, frozen=True):
    """A call of the model's that we answered."""

    tool: str
    arguments: str  # their start
    tokens: int  # of our result
    outcome: str  # ok, empty, error or blocked


class Post(Struct, frozen=True, omit_defaults=True):
    spent: Spent | None = None
    failure: Failure | None = None
    remedy: str | None = None  # with which it was made again
    lookups: tuple[Lookup, ...] = ()


class Miss(Struct, frozen=True):
    cause: str
    idle: int
    lifetime: int
    is_counted: bool


class Course(Struct, frozen=True, omit_defaults=True):
    """How a request went, in JSON. It has no posts if there was only one, and that was simply answered."""

    posts: tuple[Post, ...] = ()
    miss: Miss | None = None


class SideCall(Struct, frozen=True, omit_defaults=True):
    """A line of JSON."""

    purpose: str
    model: str
    spent: Spent
    failure: str = ""  # why no answer came, in words that quote nothing of the conversation


def stored_id_key(secret: bytes, tenant: str, an_id: str) -> bytes:
    """Returns the key of a provider's id for a response or an item, which names nobody without the secret."""
    return hmac.digest(secret, dumps(["stored id", tenant, an_id]), "sha256")[:_KEY_BYTES]


def session_key(secret: bytes, scope: bytes, an_id: str) -> str:
    """Returns the key of a client's id for its session."""
    return hmac.digest(secret, dumps(["session", scope.hex(), an_id]), "sha256")[:_KEY_BYTES].hex()


def lot(secret: bytes, ticket: bytes) -> float:
    """Returns a number from 0 up to 1, on which replicas agree and which no client can foresee."""
    drawn = hmac.digest(secret, b"holdout" + ticket, "sha256")[:_LOT_BYTES]
    return int.from_bytes(drawn) / (1 << 8 * _LOT_BYTES)


def answer_key(root: bytes, likeness: bytes) -> bytes:
    """Returns the key by which a request is found from its answer. `likeness` is a hash that an echo has too."""
    return format1.digest(root, b"answer", likeness)


def system_text_key(text: str) -> bytes:
    return format1.digest(dumps(text))


def persona(root: bytes, text_key: bytes, session: str | None) -> bytes:
    """Returns what tells two people with the same messages apart: a hash of the system text, and one of the session."""
    of_text = format1.digest(root, b"persona", text_key)[:_SHORT_BYTES]
    return of_text + format1.digest(root, dumps(session))[:_SHORT_BYTES] if session else of_text


def has_same_text(persona: bytes, other: bytes) -> bool:
    return persona[:_SHORT_BYTES] == other[:_SHORT_BYTES]


def own_root(root: bytes, preamble_key: bytes, persona: bytes) -> bytes:
    """Returns a root for one who opens as another has. It starts as the scope's does, so that this can be checked."""
    return root[:_MARK_BYTES] + format1.digest(root, preamble_key, persona)[_MARK_BYTES:]


def is_root_of(root: bytes, parent: bytes) -> bool:
    """Whether the parent of a first message is the root of this scope, or one that `own_root` has made from it."""
    return parent[:_MARK_BYTES] == root[:_MARK_BYTES]


def ending(root: bytes, identities: Iterable[bytes]) -> bytes:
    """Returns the key by which a request is found from its last few messages."""
    return format1.digest(root, b"ending", *identities)[:_SHORT_BYTES]


def mended_name(stored: str) -> str:
    """Returns the true name for one that format 1 stored, which read a header's UTF-8 as Latin-1.

    A name that was cut stays as it is, since its end is lost.
    """
    if stored.isascii() or len(stored) > _NAME_CHARS:
        return stored
    try:
        return stored.encode("latin-1").decode()
    except UnicodeError:
        return stored


def name_salt(name: str) -> str:
    """Returns what stands in a scope's key for a name that did not come in a header.

    A header's value stands there as it arrived, as in format 1. A name that really has those letters is someone
    else's, so it gets a character that no stored name has.
    """
    return name if mended_name(name) == name else f"{name}\0"
