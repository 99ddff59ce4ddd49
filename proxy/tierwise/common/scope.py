"""Whose conversation a request is. Nothing stored or inserted in one scope can reach another."""

import hashlib
import hmac
import re
from collections.abc import Mapping
from typing import NamedTuple

from tierwise.settings import Settings
from tierwise_core.apis.body import Body
from tierwise_core.common.exact_json import BadJson, dumps, loads, printable
from tierwise_core.conversation.history import digest

CREDENTIAL_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
SINGLE_USER = "local"
_NAME_CHARS = 200


class Scope(NamedTuple):
    tenant: str
    user: str = ""
    project: str = ""

    @property
    def key(self) -> bytes:
        return digest(dumps(self))


def credentials(headers: Mapping[str, str]) -> list[str]:
    given = (headers.get(name, "") for name in CREDENTIAL_HEADERS)
    return list(dict.fromkeys(re.sub(r"(?i)^bearer +", "", value) for value in given if value))


class Scopes:
    def __init__(self, settings: Settings, secret: bytes) -> None:
        self._settings, self._keyed = settings, hmac.new(secret, digestmod="sha256")
        self._names = {key.lower(): name for name, keys in settings.tenants.items() for key in keys}

    def of(self, headers: Mapping[str, str], in_path: Mapping[str, str], body: Body) -> Scope:
        user = in_path.get("user") or headers.get("x-tierwise-user") or _user_in(body)
        project = in_path.get("project") or headers.get("x-tierwise-project") or ""
        return Scope(self._tenant(headers), _storable(user), _storable(project))

    def named(self, headers: Mapping[str, str]) -> str | None:
        """The tenant that the settings give to this request's key."""
        hashes = (hashlib.sha256(key.encode("latin-1")).hexdigest() for key in credentials(headers))
        return next((self._names[found] for found in hashes if found in self._names), None)

    def _tenant(self, headers: Mapping[str, str]) -> str:
        if self._settings.single_user:
            return SINGLE_USER
        if self._settings.trust_tenant_header and (name := headers.get("x-tierwise-tenant")):
            return _storable(name)
        keyed = self._keyed.copy()
        keyed.update("\n".join(credentials(headers)).encode("latin-1"))
        return (self._names and self.named(headers)) or f"key-{keyed.hexdigest()[:24]}"


def _user_in(body: Body) -> str:
    for named in (body.value("user"), body.value("safety_identifier"), body.option("metadata", "user_id")):
        if isinstance(named, str | int) and named != "":
            return _without_session(str(named))
    return ""


def _without_session(user: str) -> str:
    """Claude Code names its session in the user's id: in a JSON object, or in older versions after `_session_`."""
    try:
        fields = loads(user) if user.startswith("{") else None
    except BadJson:
        fields = None
    if isinstance(fields, dict) and "session_id" in fields:
        return str(fields.get("account_uuid") or fields.get("device_id") or user)
    return re.sub(r"_session_[0-9a-f-]{36}$", "", user)


def _storable(name: str) -> str:
    """A name that fits any database, and still differs from every other."""
    short = printable(name).replace("\0", "")[:_NAME_CHARS]
    return name if short == name else f"{short}~{digest(dumps(name)).hex()}"
