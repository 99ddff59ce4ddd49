"""Whose conversation a request is. Nothing stored or inserted in one scope can reach another."""

import contextlib
import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from urllib.parse import parse_qsl

from tierwise.common import names
from tierwise.settings import Settings
from tierwise_core.apis.body import Body
from tierwise_core.common import format1, format2
from tierwise_core.common.exact_json import BadJson, loads

CREDENTIAL_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
SINGLE_USER = "local"
_KEY_PARAMETERS = ("key", "api-key", "api_key", "subscription-key", "access_token")

# What we add to a request's headers. No client can send these, since a header's name has no colon.
_QUERY_KEY = ":query-key"
_AWS_KEY_ID = ":aws-key-id"
_AWS_PROFILE = ":aws-profile"

_AWS_PREFIXES = {_AWS_KEY_ID: "aws:", _AWS_PROFILE: "aws-profile:"}  # of an entry in `tenants`
# In these, a key in a header hides one in the query. Tenants are stored under such names, so that must stay.
_APIS_OF_FORMAT_1 = ("chat", "anthropic", "responses")
_BEARER = re.compile(r"(?i)^bearer +")
_SESSION_SUFFIX = re.compile(r"_session_[0-9a-f-]{36}$")


class Scope(NamedTuple):
    tenant: str
    user: str = ""
    project: str = ""

    @property
    def key(self) -> bytes:
        return format1.scope_key(*map(format2.name_salt, self))


class _ScopeInHeaders(Scope):
    """A scope whose key has its headers' values as they arrived, as in format 1, so that stored views are found.

    It equals the plain scope of the same names, and shares its memory.
    """

    salts: list[str]

    @property
    def key(self) -> bytes:
        return format1.scope_key(*self.salts)


def credentials(headers: Mapping[str, str]) -> list[str]:
    """Returns each key that a request carries, once, whichever headers it came in."""
    keys = []
    for name in (*CREDENTIAL_HEADERS, _QUERY_KEY):
        value = headers.get(name)
        if not value:
            continue
        key = _BEARER.sub("", value)
        if key not in keys:
            keys.append(key)
    return keys


def header_text(value: str) -> str:
    """Reads a header that arrived as Latin-1 again as UTF-8, if it is that. Most clients send it; Node's don't."""
    try:
        return value.encode("latin-1").decode()
    except UnicodeError:
        return value


def with_query_key(headers: dict[str, str], query: str) -> dict[str, str]:
    """Returns the headers with the query's key among them, since it tells tenants apart just as well."""
    if not query:
        return headers
    keys = [value for name, value in parse_qsl(query, encoding="latin-1") if name in _KEY_PARAMETERS]
    name = _QUERY_KEY if credentials(headers) else "api-key"
    return headers | {name: "\n".join(keys)}


def with_aws_caller(headers: dict[str, str], key_id: str, profile: str | None) -> dict[str, str]:
    """Returns the headers of a request whose signature has been checked. A key's id is no secret, so only then."""
    return headers | {_AWS_KEY_ID: key_id, _AWS_PROFILE: profile or ""}


class Scopes:
    """Finds the scope of each request. The secret keeps a tenant's name from giving its key away."""

    def __init__(self, settings: Settings, secret: bytes) -> None:
        self._settings = settings
        self._secret = secret
        self._tenants: dict[str, str] = {}  # by the SHA-256 of a key, or the name of AWS credentials
        for tenant, entries in settings.tenants.items():
            for entry in entries:
                self._tenants[entry if ":" in entry else entry.lower()] = tenant

    def of(self, headers: Mapping[str, str], in_path: Mapping[str, str], body: Body) -> Scope:
        """Returns a request's scope. A name in the path outranks one in a header, which outranks one in the body."""
        values = (
            self._claimed_tenant(headers),
            "" if "user" in in_path else headers.get("x-tierwise-user", ""),
            "" if "project" in in_path else headers.get("x-tierwise-project", ""),
        )
        _, user, project = map(names.in_header, values)
        scope = Scope(
            tenant=self.tenant(headers, body.api.name),
            user=user or format1.storable_name(in_path.get("user") or _user_in(body)),
            project=project or format1.storable_name(in_path.get("project", "")),
        )
        return scope if all(map(str.isascii, values)) else _salted_with(scope, values)

    def named(self, headers: Mapping[str, str]) -> str | None:
        """Returns the tenant that the settings give to this request's key."""
        if not self._tenants:
            return None
        for entry in _entries_for(headers):
            if entry in self._tenants:
                return self._tenants[entry]
        return None

    def tenant(self, headers: Mapping[str, str], api_name: str) -> str:
        if _QUERY_KEY in headers and api_name in _APIS_OF_FORMAT_1:
            headers = {**headers, _QUERY_KEY: ""}
        if self._settings.single_user:
            return SINGLE_USER
        if claimed := self._claimed_tenant(headers):
            return names.in_header(claimed)
        listed = self.named(headers)
        if listed:
            return listed
        if _AWS_KEY_ID in headers:  # with a prefix of its own, so that the id is of no use as an API key
            return "aws-" + format1.tenant_of_credentials(self._secret, [headers[_AWS_KEY_ID]])
        return format1.tenant_of_credentials(self._secret, credentials(headers))

    def _claimed_tenant(self, headers: Mapping[str, str]) -> str:
        is_trusted = self._settings.trust_tenant_header and not self._settings.single_user
        return headers.get("x-tierwise-tenant", "") if is_trusted else ""


def _salted_with(scope: Scope, header_values: Sequence[str]) -> Scope:
    """Takes a value for each of the scope's names, which is empty if the name came another way."""
    salted = _ScopeInHeaders(*scope)
    salted.salts = [
        format1.storable_name(value) or format2.name_salt(name)
        for name, value in zip(scope, header_values, strict=True)
    ]
    return salted


def _entries_for(headers: Mapping[str, str]) -> list[str]:
    """Returns each entry in `tenants` that would match a request."""
    if _AWS_KEY_ID in headers:
        return [prefix + headers[name] for name, prefix in _AWS_PREFIXES.items() if headers[name]]
    return [hashlib.sha256(key.encode("latin-1")).hexdigest() for key in credentials(headers)]


def _user_in(body: Body) -> str:
    """Returns the end user that a body names, in any API's field for it."""
    candidates = (
        body.value("user"),
        body.value("safety_identifier"),
        body.option("metadata", "user_id"),
    )
    for user in candidates:
        if isinstance(user, str | int) and user != "":
            return _without_session(str(user))
    return ""


def _without_session(user: str) -> str:
    """Drops the session that Claude Code names in a user's id: in a JSON object, or earlier after `_session_`."""
    fields = None
    if user.startswith("{"):
        with contextlib.suppress(BadJson):
            fields = loads(user)
    if isinstance(fields, dict) and "session_id" in fields:
        account = fields.get("account_uuid") or fields.get("device_id")
        return str(account or user)
    return _SESSION_SUFFIX.sub("", user)
