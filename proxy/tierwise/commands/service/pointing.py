"""Which values send Claude Code and Codex through the service. They are those that `run` would give them."""

import os
import shutil
import urllib.request
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from tierwise.commands.launch import claude, codex, loopback
from tierwise.commands.launch.invocation import Invocation
from tierwise.commands.service import condition, edits, environment, files
from tierwise.commands.service.edits import Keys
from tierwise.commands.service.record import Edit, Record, ServiceError
from tierwise.commands.service.ways import Ways

_Values = dict[Path, dict[Keys, str]]  # by file


class Pointing:
    """Works out the edits, as if the earlier ones had been undone. It changes nothing."""

    def __init__(self, ways: Ways, earlier: Record, originals: Mapping[Path, bytes | None]) -> None:
        self._ways = ways
        self._originals = originals
        self._env = earlier.exported | _users_own_variables(earlier)
        self.edits: list[Edit] = []
        self.edited: dict[Path, bytes] = {}
        self.notes: list[str] = []

    @property
    def exported(self) -> dict[str, str]:
        """The clients' base URLs in this shell. A later install, in a shell without them, must not lose them."""
        given = {name: self._env[name] for name in condition.BASE_VARIABLES if name in self._env}
        return {name: base for name, base in given.items() if not environment.may_hold_secret(base)}

    def point_all(self) -> None:
        for client, values_for in ((claude.NAME, self._for_claude), (codex.NAME, self._for_codex)):
            try:
                made = {path: self._made(client, path, values) for path, values in values_for().items()}
            except ServiceError as error:
                self.notes.append(f"{client} is left alone: {error}.")
                continue
            for path, (edited, edit) in made.items():
                self.edited[path] = edited
                self.edits.append(edit)

    def _for_claude(self) -> _Values:
        invocation = self._invocation("claude")
        path = claude.users_file(invocation)
        _check_client("claude", path.parent)
        raw = self._checked(claude.NAME, path)
        claude.point(invocation)
        self.notes += invocation.notes

        values: dict[Keys, str] = {}
        for name, value in invocation.env.items():
            is_users_choice = name not in claude.BASE_VARIABLES and edits.has(claude.NAME, path, raw, ("env", name))
            if value != self._env.get(name) and not is_users_choice:
                values["env", name] = value
        return {path.resolve(): values} if values else {}

    def _for_codex(self) -> _Values:
        """Points the provider of the settings, and that of each profile. Each keeps its name, and so its sessions."""
        main = codex.users_file(self._invocation("codex"))
        _check_client("codex", main.parent)
        profiles = codex.profiles(main)
        for path in (main, *profiles):
            self._checked(codex.NAME, path)
        values: _Values = defaultdict(dict)
        for options in ([], *([codex.option_for(profile)] for profile in profiles)):
            invocation = self._invocation("codex", *options)
            provider = codex.provider(invocation)
            try:
                proxied = self._ways.via(self._base_of(provider, invocation))
            except ServiceError as error:
                note = f"Codex's provider {provider.name!r} is left alone: {error}."
                self.notes += [] if note in self.notes else [note]
                continue
            values[(provider.file or main).resolve()][provider.keys] = f"{proxied}/v1"
        return values

    def _base_of(self, provider: codex.Provider, invocation: Invocation) -> str | None:
        """Without an upstream, the proxy follows each request's sign-in, which the user may change later."""
        if provider.base:
            return provider.base
        if provider.name != codex.BUILT_IN:
            raise ServiceError("it has no base_url")
        if not self._ways.settings.upstream and not invocation.variable(codex.BASE_VARIABLE):
            return None
        if not shutil.which("codex"):
            raise ServiceError("there is no command `codex` to ask how it signs in")
        return codex.default_base(invocation)

    def _invocation(self, *command: str) -> Invocation:
        return Invocation(
            list(command),
            dict(self._env),
            self._ways.via,
            self._ways.straight_to,
            signs_for_aws=self._ways.settings.sigv4,
            reaches_anthropic=self._ways.reaches_anthropic,
            in_project=False,
            originals=self._originals,
        )

    def _checked(self, client: str, path: Path) -> bytes:
        """A file that we misread could hide a gateway, whose key would then go to the vendor."""
        raw = self._original(path.resolve()) or b""
        edits.check(client, path, raw)
        return raw

    def _made(self, client: str, path: Path, values: dict[Keys, str]) -> tuple[bytes, Edit]:
        files.check_writable(path)
        return edits.made(client, path, self._original(path), values)

    def _original(self, path: Path) -> bytes | None:
        return self._originals[path] if path in self._originals else files.read(path)


def _check_client(program: str, home: Path) -> None:
    """An editor's extension has no command, but reads the same folder."""
    if not shutil.which(program) and not home.exists():
        raise ServiceError(f"there is no command `{program}`, and no {home}")
    has_http_proxy = urllib.request.getproxies_environment().keys() & {"http", "https", "all"}
    if has_http_proxy and not urllib.request.proxy_bypass(loopback.HOST):
        raise ServiceError(f"it would ask your HTTP proxy for the service. Add {loopback.HOST} to NO_PROXY")


def _users_own_variables(earlier: Record) -> dict[str, str]:
    """Leaves out those that Claude Code has from our edit, and hands on to the commands that it runs."""
    ours = {(change.keys[-1], change.ours) for edit in earlier.edits for change in edit.changes}
    return {name: value for name, value in os.environ.items() if value and (name, value) not in ours}
