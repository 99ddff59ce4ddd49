"""The AWS credentials that the proxy holds, found as AWS's own tools find them."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from cachetools import TTLCache

log = logging.getLogger("tierwise")

_TRUSTED_SECONDS = 900  # after it was last found, since a client may renew its credentials later than we do
_SECONDS_BETWEEN_SEARCHES = 5  # anybody can name a key that we don't have
_MOST_KEYS = 4096


@dataclass(frozen=True, repr=False)
class AwsKey:
    """One set of credentials, with the names that botocore gives to their parts."""

    access_key: str
    secret_key: str
    token: str | None
    profile: str | None = field(kw_only=True)


class Keyring:
    def __init__(self, profiles: Sequence[str], clock: Callable[[], float]) -> None:
        self._profiles: Sequence[str | None] = profiles or [None]  # None is the SDK's own order of search
        self._clock = clock
        self._keys = TTLCache[str, AwsKey](_MOST_KEYS, _TRUSTED_SECONDS, clock)
        self._next_search = 0.0
        self._searching = asyncio.Lock()
        self._unreadable: set[str | None] = set()  # profiles that the log has told of

    async def find(self, key_id: str) -> AwsKey | None:
        """Returns the credentials with this id. An unknown id makes us look again, since they may be new."""
        if key_id not in self._keys:
            await self._search()
        return self._keys.get(key_id)

    async def _search(self) -> None:
        async with self._searching:
            if self._clock() < self._next_search:
                return
            found = await asyncio.gather(*(asyncio.to_thread(self._read, profile) for profile in self._profiles))
            for key in filter(None, reversed(found)):  # of two profiles with one key, the first names it
                self._keys[key.access_key] = key
            self._next_search = self._clock() + _SECONDS_BETWEEN_SEARCHES

    def _read(self, profile: str | None) -> AwsKey | None:
        from botocore.session import Session

        try:
            credentials = Session(profile=profile).get_credentials()
            found = credentials and credentials.get_frozen_credentials()
        except Exception as error:  # each source of credentials has errors of its own, whose text may hold a secret
            self._complain(profile, type(error).__name__)
            return None
        if not found:
            self._complain(profile, "none were found")
            return None
        self._unreadable.discard(profile)
        return AwsKey(found.access_key, found.secret_key, found.token, profile=profile)

    def _complain(self, profile: str | None, cause: str) -> None:
        if profile not in self._unreadable:
            self._unreadable.add(profile)
            whose = f"of the profile {profile!r}" if profile else "for sigv4"
            log.error("The AWS credentials %s can't be read (%s).", whose, cause)
