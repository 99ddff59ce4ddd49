"""Format 1: the structs that an archive or an export holds, and the recipes for its hashes.

Never edit this file. A renamed field would load as its default, with no error, and a changed hash would cut every
conversation off from its past. A change is a `format2.py` and a migration.

The rest of the code works with structs of its own, which are converted at the edge and can be renamed freely.
`tests/released/test_format1.py` pins all of this with literal bytes, and also what is defined elsewhere: each API's
canonical form, the JSON that `dumps` writes, and the names and numbers that are stored as values.
"""

import hmac
import re
import unicodedata
from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import Any, Literal

from msgspec import Struct

from tierwise_core.common.exact_json import Bytes, Json, dumps, printable

# Views and attachments, in MessagePack. Of a struct that is `array_like`, the order of the fields is stored. Of the
# others, their names are.


class Bucket(Struct, frozen=True, array_like=True):
    start: int
    end: int
    kind: Literal["steps", "digest", "summary", "glossary", "bridge", "round", "noted", "hidden"]
    tier: int
    tokens: int
    messages: tuple[bytes, ...]
    roles: tuple[Literal["user", "assistant", "tool", "system"], ...]
    tags: tuple[str, ...] = ()


class Tool(Struct, frozen=True, array_like=True):
    name: str
    wire: bytes
    tokens: int


class Summary(Struct, frozen=True, array_like=True):
    start: int
    end: int
    text: str
    log: tuple[str, ...] = ()


class LogEntry(Struct, frozen=True, array_like=True):
    text: str
    is_noted: bool


class View(Struct, frozen=True):
    buckets: tuple[Bucket, ...] = ()  # always empty, since `StoredView` holds them
    tail: int = 0
    anchors: tuple[int, ...] = ()
    tools: tuple[Tool, ...] = ()
    summary: Summary | None = None
    chosen: tuple[Summary, ...] = ()
    log: tuple[LogEntry, ...] = ()
    is_scrubbed: bool = False


class StoredView(Struct, frozen=True):
    buckets: list[bytes | Bucket]  # the key of a bucket's own blob, or the bucket itself
    rest: View


class Rounds(Struct, frozen=True):
    earlier: tuple[bytes, ...]
    answer: bytes
    results: tuple[bytes, ...] = ()
    log: tuple[str, ...] = ()
    chosen: tuple[Summary, ...] = ()


# Forgotten facts, in MessagePack.


class PhraseHash(Struct, frozen=True, array_like=True):
    words: int
    hash: bytes


class Tombstone(Struct, frozen=True, array_like=True):
    subject: PhraseHash
    value: PhraseHash
    quote: PhraseHash
    node: bytes


# A request's state and a queued command, in JSON.


class State(Struct, frozen=True):
    view: View = View()  # always empty, since the request's row names its view
    length: int = 0
    at: float = 0.0
    preamble: bytes = b""
    rent: dict[int, float] = {}
    wait_for: int = 0
    scale: float = 1.0
    model: str = ""
    window: int | None = None
    received: int = 0
    planned: int = 0
    hinted: int = 0


class Command(Struct, frozen=True):
    name: Literal["summarize", "compact", "context"]
    instructions: str = ""


# A fact in exported Markdown, in JSON.


class Owner(Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    tenant: str
    audience: Literal["user", "project", "tenant"]
    user: str = ""
    project: str = ""


class Source(Struct, frozen=True):
    conversation: str = ""
    position: int = 0
    node: bytes = b""
    document: str = ""


class Fact(Struct, frozen=True):
    owner: Owner
    subject: str
    attribute: str
    value: str
    quote: str
    origin: Literal["operator", "user", "document", "assistant", "tool", "untrusted"]
    source: Source
    true_from: float
    expires: float | None = None
    true_until: float | None = None
    state: Literal["active", "pending", "rejected", "retired"] = "active"
    number: int = 0
    version: int = 0
    edit: int = 0
    why: str = ""
    recorded: float = 0.0
    retired: float | None = None


# The hashes of a history.

_HASH_BYTES = 16


def digest(*pieces: Bytes) -> bytes:
    """Returns the hash that most recipes are built on: SHA-256, cut short."""
    return sha256(b"".join(pieces)).digest()[:_HASH_BYTES]


def message_identity(canonical_form: Any) -> bytes:
    """Returns the hash that a message is known by, however a client echoes it."""
    return digest(dumps(canonical_form, sort=True))


def message_content(identity: bytes, thinking: Sequence[tuple[str, int]]) -> bytes:
    """Returns a hash that also covers a message's thinking: the text and the sealed tokens of each block."""
    if not thinking:
        return identity
    return digest(identity, dumps(thinking))


def preamble_identity(canonical_fields: Json) -> bytes:
    """Returns the hash of all that stands before the history."""
    return digest(dumps(canonical_fields, sort=True))


def chain(parent: bytes, identities: Iterable[bytes]) -> list[bytes]:
    """Returns the node of each message that follows `parent`. A node is a hash of its message and all before it."""
    nodes = []
    for identity in identities:
        parent = sha256(parent + identity).digest()[:_HASH_BYTES]  # not `digest`, to save a call for each message
        nodes.append(parent)
    return nodes


def answer_key_by_calls(calls: Sequence[tuple[str, str]]) -> bytes:
    """Returns the key of the hidden rounds that led to an answer, from the id and the name of each of its calls."""
    return digest(dumps(calls))


def answer_key_by_text(text: str) -> bytes:
    """Returns the same key for an answer without calls. White space is ignored, since clients trim it."""
    return digest(dumps("".join(text.split())))


def summary_tag(start: int, end: int, text: str, log: Sequence[str]) -> str:
    """Returns the tag by which a view knows that it holds this summary."""
    summary = dumps([start, end, text, log])
    return f"summary:{digest(summary).hex()}"


def notes_tag(name: str, text: str) -> str:
    """Returns the tag by which a view knows that it holds this version of a notes file."""
    return f"notes:{name}:{len(text)}:{digest(text.encode()).hex()}"


# The keys of rows. Each is salted with its scope, so that no two users share a row.


def scope_key(tenant: str, user: str, project: str) -> bytes:
    return digest(dumps([tenant, user, project]))


def root_node(scope: bytes, api_name: str) -> bytes:
    """Returns the parent of every first message in this scope and API."""
    return digest(scope, api_name.encode())


def message_key(root: bytes, content: bytes) -> bytes:
    return digest(root, content)


def preamble_key(scope: bytes, identity: bytes) -> bytes:
    return digest(scope, identity)


def view_key(scope: bytes, packed: bytes) -> bytes:
    """Returns the key of a packed `StoredView`, or of a packed `Bucket` that has a blob of its own."""
    return digest(scope, packed)


def advisory_lock_key(lock: bytes) -> int:
    """Returns the number of a lock in PostgreSQL, on which replicas of different versions must agree."""
    hashed = sha256(b"tierwise" + lock).digest()
    return int.from_bytes(hashed[:7])


# Names.

_NAME_CHARS = 200
_FOLDER_CHARS = 64
_NOT_FOR_FOLDERS = re.compile(r"[^a-z0-9_.@-]+")


def tenant_of_credentials(secret: bytes, credentials: Sequence[str]) -> str:
    """Returns the name of a tenant who is known only by an API key. The key can't be worked out from it."""
    joined = "\n".join(credentials).encode("latin-1")
    hashed = hmac.digest(secret, joined, "sha256")
    return f"key-{hashed[:12].hex()}"


def storable_name(name: str) -> str:
    """Returns a form of a name that fits any database, and still differs from every other."""
    short = printable(name).replace("\0", "")[:_NAME_CHARS]
    if short == name:
        return name
    return f"{short}~{digest(dumps(name)).hex()}"


def mirror_folder(name: str) -> str:
    """Returns one path component that differs for each name, also on a file system that ignores case."""
    slug = _NOT_FOR_FOLDERS.sub("-", name.lower())
    slug = slug[:_FOLDER_CHARS].strip("._-")
    if slug == name:
        return name or "_"
    hashed = digest(name.encode())
    return f"{slug or '_'}~{hashed[:8].hex()}"


# Forgotten phrases.

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")


def words(text: str) -> list[str]:
    """Splits a text into the words that phrases are hashed by. In scripts without spaces, each character is one."""
    normal = unicodedata.normalize("NFKC", text)
    return _WORD.findall(normal.casefold())


def phrase_hash(secret: bytes, phrase: Sequence[str]) -> bytes:
    """Returns a hash by which these words can be recognised, but not read."""
    text = printable(" ".join(phrase))
    return hmac.digest(secret, text.encode(), "sha256")[:12]
