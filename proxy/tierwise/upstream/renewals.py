"""Gives a side call the newest of its caller's tokens, since the one that it was started with may have expired."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from weakref import WeakValueDictionary

from tierwise.common.scope import CREDENTIAL_HEADERS
from tierwise.upstream import vendors
from tierwise.upstream.direct import ACCOUNT_HEADERS
from tierwise.upstream.side_posts import SidePoster


@dataclass
class _Newest:
    poster: SidePoster


@dataclass(frozen=True)
class RenewedPoster:
    """An `ask_model` that keeps its own request's headers, but for the token."""

    _own: SidePoster
    _newest: _Newest

    async def __call__(self, body: bytes) -> bytes:
        newest = self._newest.poster
        headers = [(name, value) for name, value in self._own.headers if name not in CREDENTIAL_HEADERS]
        headers += [(name, value) for name, value in newest.headers if name in CREDENTIAL_HEADERS]
        renewed = replace(self._own, target=newest.target, headers=headers)  # a target holds its caller's signer
        return await renewed(body)


class Renewals:
    """Keeps a token only for as long as some request or job may make a side call with it."""

    def __init__(self) -> None:
        self._newest: WeakValueDictionary[Hashable, _Newest] = WeakValueDictionary()

    def renewing(self, caller: Hashable, poster: SidePoster) -> SidePoster | RenewedPoster:
        """Returns a poster that takes the newest token. A lasting key stays, since it may be a deliberate choice."""
        headers = dict(poster.headers)
        if not vendors.has_expiring_token(headers):
            return poster
        account = tuple(map(headers.get, ACCOUNT_HEADERS))
        way = caller, poster.target.name, poster.envelope.path, poster.query, account
        newest = self._newest.setdefault(way, _Newest(poster))
        newest.poster = poster
        return RenewedPoster(poster, newest)
