"""The operator's way into memory: which owners the flags mean, and edits in their name."""

import contextlib
import shlex
from collections.abc import Callable, Collection, Iterator, Sequence

from tierwise.archive.browse import Filter
from tierwise.archive.databases.database import Database
from tierwise.archive.typed_names import meant
from tierwise.common.names import spellings
from tierwise.common.scope import SINGLE_USER, Scope
from tierwise.memory.store import FactStore, personal
from tierwise.settings import Settings
from tierwise_core.memory.facts import Audience, Fact, Owner, Refused, number_of
from tierwise_core.memory.operator_ledger import OperatorLedger

_MOST_CHOICES = 20


class MemoryAdmin:
    """Memory as one command sees it, within the flags --tenant, --user and --project."""

    def __init__(self, settings: Settings, database: Database, whose: Filter, clock: Callable[[], float]) -> None:
        self.settings = settings.model_copy(update={"single_user": _may_be_single_user(settings)})
        self.database = database
        self.store = FactStore(database)
        self.whose = meant(database, whose)
        self.now = clock()
        self._clock = clock
        self._configured_tenants = set(settings.tenants)
        if settings.single_user:
            self._configured_tenants = {SINGLE_USER}

    def sees(self, owner: Owner) -> bool:
        """Tells whether the flags let an owner's facts through. A user's include those that are shared with them."""
        if owner.audience == "tenant":
            return self.whose.admits(tenant=owner.tenant)
        if owner.audience == "project":
            return self.whose.admits(tenant=owner.tenant, project=owner.project)
        return self.whose.admits(tenant=owner.tenant, user=owner.user, project=owner.project)

    def versions(self) -> list[Fact]:
        """Returns all that the flags let through. Raises Refused for a name that the archive doesn't have."""
        tenants = {scope.tenant for scope in self.known()}
        found = []
        for owner in self.store.all_owners():
            if self.sees(owner) and owner.tenant in tenants:
                found += self.store.versions([owner])
        return found

    def known(self) -> list[Scope]:
        """Returns the scopes within the flags. Raises Refused for a name that the archive doesn't have."""
        scopes = self._scopes()
        for flag, name in self.whose._asdict().items():
            if name is not None:
                scopes = _with_name(scopes, flag, name)
        return scopes

    def scope(self, audience: Audience = "user") -> Scope:
        """Returns the scope that the flags name, with the only name that fits in place of a missing one."""
        tenant = self._tenant()
        if audience == "tenant":
            return Scope(tenant)
        if audience == "project":
            return Scope(tenant, "", self._project(tenant))
        return self._personal_scope(tenant)

    def owner(self, share: Audience | None) -> Owner:
        """Returns the owner that a new fact is to have."""
        scope = self.scope(share or "user")
        if share:
            return Owner(scope.tenant, "user", "", scope.project).widened(share)
        owner = personal(scope, self.settings.single_user)
        if owner is None:
            raise Refused("name a user with --user, or give --share project or --share tenant")
        return owner

    def history(self, id: str, letter: str = "f") -> list[Fact]:
        """Returns the versions of a fact, or with the letter `e`, of an edit."""
        column = "edit" if letter == "e" else "number"
        versions = self.store.history(number_of(id, letter), column)
        if not self.sees(versions[-1].owner):
            raise Refused(f"{id} is not within these filters")
        return versions

    def facts(self, ids: Sequence[str]) -> list[Fact]:
        """Returns the latest version of each of these facts, once."""
        by_number = {}
        for id in ids:
            latest = self.history(id)[-1]
            by_number[latest.number] = latest
        return list(by_number.values())

    @contextlib.contextmanager
    def editing(self, whose: Collection[Owner], dry: bool = False) -> Iterator[OperatorLedger]:
        """Yields these owners' ledger, and stores its changes in one transaction."""
        tenants = {owner.tenant for owner in whose}
        if len(tenants) > 1:
            raise Refused("these facts are of several tenants; take one tenant at a time")
        with self.store.editing(sorted(whose), self._clock(), dry) as ledger:
            copy = OperatorLedger(ledger)
            yield copy
            ledger.changed = copy.changed
            ledger.serial = copy.serial

    def _tenant(self) -> str:
        if self.whose.tenant:
            return self.whose.tenant
        every = set()
        fitting = set()
        for scope in self._scopes():
            every.add(scope.tenant)
            if self.whose.admits(user=scope.user, project=scope.project):
                fitting.add(scope.tenant)
        tenant = _only("tenant", fitting or every or self._configured_tenants)
        if not tenant:
            raise Refused(f"name a tenant with --tenant; under --single-user it is {SINGLE_USER}")
        return tenant

    def _project(self, tenant: str) -> str:
        if self.whose.project is not None:
            return self.whose.project
        projects = {scope.project for scope in self._scopes() if scope.tenant == tenant}
        return _only("project", projects - {""})

    def _personal_scope(self, tenant: str) -> Scope:
        _, user, project = self.whose
        people = []
        for scope in self._scopes(with_shared=False):
            is_within = scope.tenant == tenant and self.whose.admits(project=scope.project)
            if is_within and personal(scope, self.settings.single_user):
                people.append(scope)
        if user is None:
            user = _only("user", {scope.user for scope in people})
        if project is None:
            projects = {scope.project for scope in people if scope.user == user}
            project = _only("project", projects)
        return Scope(tenant, user, project)

    def _scopes(self, with_shared: bool = True) -> list[Scope]:
        """Returns every scope that has conversations or facts."""
        with self.database.read() as db:
            rows = db.execute("SELECT DISTINCT tenant, end_user, project FROM conversations").fetchall()
        scopes = [Scope(*row) for row in rows]
        for owner in self.store.all_owners():
            if with_shared or owner.audience == "user":
                scopes.append(Scope(owner.tenant, owner.user, owner.project))
        return scopes


def as_stored(database: Database, owner: Owner) -> Owner:
    """Returns an owner with its names as the archive has them, since an old export or link may have them garbled."""
    tenant, user, project = meant(database, Filter(owner.tenant, owner.user, owner.project))
    return Owner(tenant or "", owner.audience, user or "", project or "")


def _may_be_single_user(settings: Settings) -> bool:
    """Tells whether the single user's tenant can mean nothing else, as the server may have had a flag that we lack."""
    if settings.single_user:
        return True
    return SINGLE_USER not in settings.tenants and not settings.trust_tenant_header


def _with_name(scopes: Sequence[Scope], flag: str, name: str) -> list[Scope]:
    """Returns the scopes with that tenant, user or project. Raises Refused if there is none."""
    names = {getattr(scope, flag) for scope in scopes}
    if fitting := names.intersection(spellings(name)):
        return [scope for scope in scopes if getattr(scope, flag) in fitting]
    problem = f"the archive has no {flag} {shlex.quote(name)}"
    if names:
        problem += f"; choose from {_listed(names)}"
    raise Refused(problem)


def _only(flag: str, names: Collection[str]) -> str:
    """Returns the one name, or an empty one if there is none. Raises Refused if there are several."""
    if len(names) > 1:
        raise Refused(f"choose a {flag} with --{flag}: {_listed(names)}")
    return next(iter(names), "")


def _listed(names: Collection[str]) -> str:
    shown = sorted(names)[:_MOST_CHOICES]
    text = ", ".join(map(shlex.quote, shown))
    hidden = len(names) - len(shown)
    if hidden:
        text += f" and {hidden} more"
    return text
