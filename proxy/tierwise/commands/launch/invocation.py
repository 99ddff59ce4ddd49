"""The command that `tierwise run` is about to start."""

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass
class Invocation:
    """A command and its environment, which are edited until they point at a proxy."""

    command: list[str]
    env: dict[str, str]
    via: Callable[[str | None], str]
    """From the base URL that the client had, if any, to that of a proxy in front of it, without /v1."""
    reaches_anthropic: Callable[[str], bool] = lambda proxied: False
    """Whether the proxy at such a URL sends requests for the Messages API to Anthropic alone."""
    notes: list[str] = field(default_factory=list)
    """What the user should be told before the command starts."""

    def variable(self, name: str) -> str | None:
        """Returns a variable of the command's environment. An empty one counts as unset."""
        return self.env.get(name) or None
