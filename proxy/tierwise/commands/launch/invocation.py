"""The command that `tierwise run` is about to start."""

from collections.abc import Callable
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
    notes: list[str] = field(default_factory=list)
    """What the user should be told before the command starts."""

    def variable(self, name: str) -> str | None:
        """Returns a variable of the command's environment. An empty one counts as unset."""
        return self.env.get(name) or None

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
