"""Asks where a request would go, without sending it."""

from tierwise.common.scope import Scopes
from tierwise.settings import Settings
from tierwise.upstream import envelopes
from tierwise.upstream.router import Router


def base_for(path, headers, model="", **settings):
    given = Settings(**settings)
    router = Router(given, Scopes(given, b"secret"))
    return router.base_to_pass_to(envelopes.likely(path, headers), model, headers)


def bearer(key):
    return {"authorization": f"Bearer {key}"}
