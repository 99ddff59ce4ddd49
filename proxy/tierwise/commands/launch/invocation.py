"""The command that `tierwise run` is about to start."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tierwise.commands.launch import config_files


@dataclass
class Invocation:
    """A command and its environment, which are edited until they point at a proxy."""

    command: list[str]
    env: dict[str, str]
    via: Callable[[str | None], str]
    """From the base URL that the client had, if any, to that of a proxy in front of it, without /v1."""
    straight_to: Callable[[str | None], str]
    """The same, for a proxy that heeds neither the upstream nor the routes of the settings."""
    upstream: str | None = None
    """What --upstream gave."""
    signs_for_aws: bool = False
    reaches_anthropic: Callable[[str], bool] = lambda proxied: False
    """Whether the proxy at such a URL sends requests for the Messages API to Anthropic alone."""
    in_project: bool = True
    """Whether the settings of the current folder's project count."""
    originals: Mapping[Path, bytes | None] = field(default_factory=dict)
    """Files to read as they were before `tierwise install`."""
    notes: list[str] = field(default_factory=list)
    """What the user should be told before the command starts."""

    def variable(self, name: str) -> str | None:
        """Returns a variable of the command's environment. An empty one counts as unset."""
        return self.env.get(name) or None

    def settings_in(self, path: Path, parse: Callable[[str], object]) -> object:
        if path.resolve() in self.originals:
            raw = self.originals[path.resolve()] or b""
            return config_files.parsed(raw.decode("utf-8-sig", errors="replace"), parse)
        return config_files.parsed(config_files.text(path), parse)

    def is_left_to(self, names: tuple[str, ...], *dotenv_files: Path) -> bool:
        """Says, and notes, whether a file sets one of these variables.

        Ours would hide the file's, and send its key to the vendor. Nor can we trust a file that may never be loaded.
        """
        for path in dotenv_files:
            name = config_files.set_in_dotenv(path, names)
            if name:
                self.notes.append(f"{path} sets {name}, so that API is left alone. Export it to use the proxy.")
                return True
        return False


def by_hand(program: str) -> Invocation:
    """Returns a client as this shell would start it, for reading its settings."""
    return Invocation([program], dict(os.environ), via=lambda base: base or "", straight_to=lambda base: base or "")
