"""The operator's way into memory: which owners the flags mean, and edits in their name."""

import contextlib
import shlex
import time
from collections.abc import Collection, Iterator, Sequence

from tierwise.archive.browse import Filter
from tierwise.archive.database import Database
from tierwise.common.scope import SINGLE_USER, Scope
from tierwise.memory.store import FactStore, personal
from tierwise.settings import Settings
from tierwise_core.memory.facts import Audience, Fact, Owner, Refused, number_of
from tierwise_core.memory.importing import OperatorLedger

_MOST_CHOICES = 20


class MemoryAdmin:
    def __init__(self, settings: Settings, database: Database, whose: Filter) -> None:
        # The server may have had --single-user as a flag, and its tenant shows that.
        is_single = settings.single_user or not (SINGLE_USER in settings.tenants or settings.trust_tenant_header)
        self.settings = settings.model_copy(update={"single_user": is_single})
        self.database, self.store, self.whose, self.now = database, FactStore(database), whose, time.time()
        self._configured = {SINGLE_USER} if settings.single_user else set(settings.tenants)

    def sees(self, owner: Owner) -> bool:
        """A user's facts include those that are shared with them."""
        tenant, user, project = self.whose
        return (
            tenant in (None, owner.tenant)
            and (owner.audience != "user" or user in (None, owner.user))
            and (owner.audience == "tenant" or project in (None, owner.project))
        )

    def versions(self) -> list[Fact]:
        """All that the flags let through. Raises Refused for a name that the archive doesn't have."""
        tenants = {scope.tenant for scope in self.known()}
        chosen = [owner for owner in self.store.all_owners() if self.sees(owner) and owner.tenant in tenants]
        return [fact for owner in chosen for fact in self.store.versions([owner])]

    def known(self) -> list[Scope]:
        """The scopes within the flags. Raises Refused for a name that the archive doesn't have."""
        scopes = self._scopes()
        for place, name in enumerate(self.whose):
            if name is not None and name not in (names := {scope[place] for scope in scopes}):
                choices = f"; choose from {_listed(names)}" if names else ""
                raise Refused(f"the archive has no {Filter._fields[place]} {shlex.quote(name)}{choices}")
            scopes = [scope for scope in scopes if name in (None, scope[place])]
        return scopes

    def scope(self, audience: Audience = "user") -> Scope:
        """The flags, and in place of a missing one the only name that fits."""
        tenant, user, project = self.whose
        scopes = self._scopes()
        if not tenant:
            fitting = {s.tenant for s in scopes if user in (None, s.user) and project in (None, s.project)}
            tenant = _only("tenant", fitting or {scope.tenant for scope in scopes} or self._configured)
        if not tenant:
            raise Refused(f"name a tenant with --tenant; under --single-user it is {SINGLE_USER}")
        if audience == "tenant":
            return Scope(tenant)
        scopes = [scope for scope in scopes if scope.tenant == tenant and project in (None, scope.project)]
        if audience == "project":
            return Scope(tenant, "", project or _only("project", {scope.project for scope in scopes} - {""}))
        scopes = list(filter(self._owner, set(scopes).intersection(self._scopes(shared=False))))
        user = _only("user", {scope.user for scope in scopes}) if user is None else user
        projects = {scope.project for scope in scopes if scope.user == user}
        return Scope(tenant, user, _only("project", projects) if project is None else project)

    def owner(self, share: Audience | None) -> Owner:
        scope = self.scope(share or "user")
        if share:
            return Owner(scope.tenant, "user", "", scope.project).widened(share)
        if owner := self._owner(scope):
            return owner
        raise Refused("name a user with --user, or give --share project or --share tenant")

    def history(self, id: str, letter: str = "f") -> list[Fact]:
        """The versions of a fact, or with the letter `e`, of an edit."""
        versions = self.store.history(number_of(id, letter), "edit" if letter == "e" else "number")
        if not self.sees(versions[-1].owner):
            raise Refused(f"{id} is not within these filters")
        return versions

    def facts(self, ids: Sequence[str]) -> list[Fact]:
        return list({(fact := self.history(id)[-1]).number: fact for id in ids}.values())

    @contextlib.contextmanager
    def editing(self, whose: Collection[Owner], dry: bool = False) -> Iterator[OperatorLedger]:
        """One transaction."""
        if len({owner.tenant for owner in whose}) > 1:
            raise Refused("these facts are of several tenants; take one tenant at a time")
        with self.store.editing(sorted(whose), time.time(), dry) as ledger:
            own = OperatorLedger(ledger)
            yield own
            ledger.changed, ledger.serial = own.changed, own.serial

    def _owner(self, scope: Scope) -> Owner | None:
        return personal(scope, self.settings.single_user)

    def _scopes(self, shared: bool = True) -> list[Scope]:
        with self.database.read() as db:
            rows = db.execute("SELECT DISTINCT tenant, end_user, project FROM conversations").fetchall()
        owners = [owner for owner in self.store.all_owners() if shared or owner.audience == "user"]
        return [*(Scope(*row) for row in rows), *(Scope(owner.tenant, owner.user, owner.project) for owner in owners)]


def _only(flag: str, names: Collection[str]) -> str:
    if len(names) > 1:
        raise Refused(f"choose a {flag} with --{flag}: {_listed(names)}")
    return next(iter(names), "")


def _listed(names: Collection[str]) -> str:
    more = f" and {len(names) - _MOST_CHOICES} more" if len(names) > _MOST_CHOICES else ""
    return ", ".join(map(shlex.quote, sorted(names)[:_MOST_CHOICES])) + more
