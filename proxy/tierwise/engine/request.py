"""A request to a model, as the engine is given it."""

from dataclasses import dataclass, field

from tierwise.common.scope import SINGLE_USER, Scope
from tierwise.jobs.side_calls import AskModel
from tierwise_core.apis import APIS
from tierwise_core.apis.api import Purpose
from tierwise_core.apis.body import Body
from tierwise_core.common.exact_json import Json, dumps


@dataclass(frozen=True)
class Proxied:
    """What only a proxy knows of a request."""

    upstream: str  # a name for where it goes
    model: str  # the body's, or the one that the path names
    purpose: Purpose


@dataclass(frozen=True)
class Request:
    """A request with its whole history, as the app would send it to the provider.

    `api` is "chat", "anthropic" or "responses". `ask_model` posts a body of ours to the same endpoint and returns
    the response's body; without it there are no summaries and no sub-agent.
    """

    api: str
    body: bytes | Json | Body = field(repr=False)
    scope: Scope = Scope(SINGLE_USER)  # noqa: RUF009 (a tuple)
    ask_model: AskModel | None = field(default=None, repr=False)
    proxied: Proxied | None = field(default=None, kw_only=True)

    @property
    def purpose(self) -> Purpose:
        return self.proxied.purpose if self.proxied else "answer"

    def parsed(self) -> Body:
        """Cuts the body into its messages. Raises ValueError, with the cause, if it is not a request of that API."""
        if self.api not in APIS:
            raise ValueError(f"api must be one of {', '.join(APIS)}, not {self.api!r}")
        if isinstance(self.body, Body):
            return self.body
        raw = self.body if isinstance(self.body, bytes) else dumps(self.body)
        return Body(APIS[self.api], raw)
