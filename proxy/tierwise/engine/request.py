"""A request to a model, as the engine is given it."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from tierwise.common.scope import SINGLE_USER, Scope
from tierwise.engine import app_json
from tierwise_core.apis import APIS
from tierwise_core.apis.api import Purpose
from tierwise_core.apis.body import Body
from tierwise_core.common import format1
from tierwise_core.common.exact_json import BadJson, Json
from tierwise_core.common.model_names import USUAL_TARIFF, Tariff

AppAskModel = Callable[[bytes], Awaitable[object]]  # the response may be in any form that `app_json` takes


class Asked(NamedTuple):
    """What a request's headers ask for."""

    rewrites: bool = True
    budget: int | None = None
    label: str | None = None


@dataclass(frozen=True)
class Proxied:
    """What only a proxy knows of a request."""

    upstream: str  # a name for where it goes
    model: str  # the body's, or the one that the path names
    purpose: Purpose
    tariff: Tariff = USUAL_TARIFF
    is_deployment: bool = False  # the path names the model, so the name leads to the same one every time
    has_guardrail: bool = False  # a header names one
    asked: Asked = Asked()  # noqa: RUF009 (a tuple)
    is_subscription: bool = False  # a person's plan pays for it
    secrets: Callable[[], Iterable[str]] = field(default=tuple, repr=False)  # lists those that an error may quote


@dataclass(frozen=True)
class Request:
    """A request with its whole history, as the app would send it to the provider.

    `api` is "chat", "anthropic", "responses", "gemini" or "converse". `ask_model` posts a body of ours to the same
    endpoint and returns the response; without it there are no summaries and no sub-agent. Conversations with the same
    `session` are on the same side of a holdout.
    """

    api: str
    body: Json | str | bytes | Body = field(repr=False)
    scope: Scope = Scope(SINGLE_USER)  # noqa: RUF009 (a tuple)
    ask_model: AppAskModel | None = field(default=None, repr=False)
    session: str | None = field(default=None, kw_only=True, repr=False)
    proxied: Proxied | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.api not in APIS:
            raise ValueError(f"api must be one of {', '.join(APIS)}, not {self.api!r}")
        is_scope = isinstance(self.scope, Scope) and all(isinstance(name, str) for name in self.scope)
        if not is_scope:
            raise ValueError("scope must be a Scope of strings, such as Scope('acme', user='17')")
        if not isinstance(self.session, str | None):
            raise ValueError("session must be a string")

    @property
    def purpose(self) -> Purpose:
        return self.proxied.purpose if self.proxied else "answer"

    @property
    def stored_scope(self) -> Scope:
        """The scope with names that fit any database. Those that a proxy gives do so already."""
        if self.proxied:
            return self.scope
        return Scope(*map(format1.storable_name, self.scope))

    def parsed(self) -> Body:
        """Cuts the body into its messages. Raises ValueError, with the cause, if it is not a request of that API."""
        if isinstance(self.body, Body):
            return self.body
        try:
            return Body(APIS[self.api], app_json.as_bytes(self.body))
        except BadJson as error:
            raise BadJson(f"the body can't be read as JSON: {error}") from None
