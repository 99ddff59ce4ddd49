"""What a running proxy tells of itself, so that `tierwise run` can judge whether to use it."""

import hashlib

from tierwise.settings import Settings

PATH = "/_tierwise/identity"


def describe(settings: Settings) -> dict[str, object]:
    """Returns the settings that matter to a client. Addresses and paths are hashed, since a query may hold a key."""
    upstream = settings.upstream or ""
    upstream = upstream.rstrip("/").removesuffix("/v1")
    return {
        "upstream": _hashed(upstream),
        "data_dir": _hashed(str(settings.data_dir.resolve())),
        "store": settings.store is not None,
        "budget": settings.budget,
        "shadow": settings.shadow,
        "self_manage": settings.self_manage,
        "memory": settings.memory,
        "single_user": settings.single_user,
    }


def _hashed(text: str) -> str:
    raw = text.encode(errors="surrogateescape")
    return hashlib.sha256(raw).hexdigest()
