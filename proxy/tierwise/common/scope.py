"""Whose conversation a request is. Nothing stored or inserted in one scope can reach another."""

import hashlib
import re
from collections.abc import Mapping
from typing import NamedTuple

from tierwise.settings import Settings
from tierwise_core.apis.body import Body
from tierwise_core.common import format1
from tierwise_core.common.exact_json import BadJson, loads

CREDENTIAL_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
SINGLE_USER = "local"


class Scope(NamedTuple):
    tenant: str
    user: str = ""
    project: str = ""

    @property
    def key(self) -> bytes:
        return format1.scope_key(self.tenant, self.user, self.project)


def credentials(headers: Mapping[str, str]) -> list[str]:
    given = (headers.get(name, "") for name in CREDENTIAL_HEADERS)
    return list(dict.fromkeys(re.sub(r"(?i)^bearer +", "", value) for value in given if value))


class Scopes:
    def __init__(self, settings: Settings, secret: bytes) -> None:
        self._settings = settings
        self._secret = secret
        self._names = {key.lower(): name for name, keys in settings.tenants.items() for key in keys}

    def of(self, headers: Mapping[str, str], in_path: Mapping[str, str], body: Body) -> Scope:
        user = in_path.get("user") or headers.get("x-tierwise-user") or _user_in(body)
        project = in_path.get("project") or headers.get("x-tierwise-project") or ""
        return Scope(self._tenant(headers), format1.storable_name(user), format1.storable_name(project))

    def named(self, headers: Mapping[str, str]) -> str | None:
        """The tenant that the settings give to this request's key."""
        hashes = (hashlib.sha256(key.encode("latin-1")).hexdigest() for key in credentials(headers))
        return next((self._names[found] for found in hashes if found in self._names), None)

    def _tenant(self, headers: Mapping[str, str]) -> str:
        if self._settings.single_user:
            return SINGLE_USER
        if self._settings.trust_tenant_header and (name := headers.get("x-tierwise-tenant")):
            return format1.storable_name(name)
        if self._names and (name := self.named(headers)):
            return name
        return format1.tenant_of_credentials(self._secret, credentials(headers))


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
