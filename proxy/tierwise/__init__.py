"""Tierwise makes long LLM conversations cheaper, as a reverse proxy or as a library.

The names below load on first use, so that importing the package starts nothing and stays quick.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tierwise.common.scope import Scope
    from tierwise.engine.engine import Engine
    from tierwise.engine.progress import Reply, Send
    from tierwise.engine.request import Request
    from tierwise.settings import Settings
    from tierwise_core.common.policy import Policy

__all__ = ["Engine", "Policy", "Reply", "Request", "Scope", "Send", "Settings"]

_HOMES = {
    "Engine": "tierwise.engine.engine",
    "Policy": "tierwise_core.common.policy",
    "Reply": "tierwise.engine.progress",
    "Request": "tierwise.engine.request",
    "Scope": "tierwise.common.scope",
    "Send": "tierwise.engine.progress",
    "Settings": "tierwise.settings",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'tierwise' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
