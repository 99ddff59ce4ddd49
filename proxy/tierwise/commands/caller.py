"""A small client of every API, for commands that play the app."""

import asyncio
import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tierwise.upstream import urls
from tierwise.upstream.http import Http, UpstreamError
from tierwise.upstream.target import Answer, HeaderList
from tierwise_core.apis.api import Api
from tierwise_core.apis.messages import Items
from tierwise_core.common.exact_json import Json, dumps, object_in
from tierwise_core.common.profiles import Profile
from tierwise_core.common.transcript import Outcome, Role, Text

_SILENCE_SECONDS = 600
_MOST_OUTPUT = 4096
_QUOTED_BYTES = 300  # of a response that is no answer
_PROXY_HEADER = "x-tierwise-"


class CallError(Exception):
    """The endpoint gave no answer; the message says why."""


@dataclass
class Conversation:
    """A history that a command writes itself, in the format of one API."""

    api: Api
    model: str
    system: str
    tools: Mapping[str, Sequence[str]]  # each with the names of its arguments
    profile: Profile = field(default_factory=Profile)
    history: Items = field(default_factory=list)

    def say(self, role: Role, text: str) -> None:
        """Adds a message that holds only text."""
        self.history += self.api.say(role, text, self.profile)

    def call(self, tool: str, arguments: Json) -> Items:
        """Adds a call as if the model had made it, and returns it."""
        call_id = f"call{len(self.history):05d}"  # Mistral wants nine letters or digits
        answer = self.api.scripted_call(call_id, tool, arguments, self.profile)
        self.history += answer
        return answer

    def report(self, answer: Items, result: str) -> None:
        """Gives this result to each of an answer's calls."""
        outcomes = [(call.id, Outcome(result)) for call in self.api.calls(answer)]
        self.history += self.api.results(answer, outcomes)

    def body(self) -> bytes:
        """Returns the request for the model's next answer."""
        fields: Json = {self.api.model_field: self.model}
        if self.tools:
            fields |= self.api.tool_fields([dumps(self._definition(name)) for name in self.tools])
        messages = [self.api.pack([item]) for item in self.history]
        fields |= self.api.portable_request(self.system, messages, _MOST_OUTPUT)
        return dumps(fields)

    def _definition(self, tool: str) -> Json:
        properties = {argument: {"type": "string"} for argument in self.tools[tool]}
        parameters = {"type": "object", "properties": properties}
        return self.api.tool(tool, f"The app's {tool} tool.", parameters)


class Reply(NamedTuple):
    answer: Items
    text: str
    headers: dict[str, str]  # the proxy's own, without their prefix


class _Response(NamedTuple):
    status: int
    proxy_headers: dict[str, str]
    body: bytes


class Caller:
    """Sends conversations to one endpoint, and waits for each answer. `calling` makes one."""

    def __init__(self, runner: asyncio.Runner, http: Http, base: str, headers: HeaderList) -> None:
        self._runner = runner
        self._http = http
        self._base = base
        self._headers = headers

    def ask(self, conversation: Conversation) -> Reply:
        """Returns the model's next answer without adding it to the history, or raises CallError."""
        try:
            response = self._runner.run(self._post(conversation))
        except UpstreamError as error:
            raise CallError(str(error)) from None
        parsed = answered(conversation.api, response.status, response.body)
        answer = conversation.api.answers(parsed)[0]
        parts = conversation.api.parts(answer)
        text = "".join(part.text for part in parts if isinstance(part, Text))
        return Reply(answer, text, response.proxy_headers)

    async def _post(self, conversation: Conversation) -> _Response:
        api = conversation.api
        headers = [("content-type", "application/json"), *self._headers, *api.version_headers]
        url = urls.address(self._base, api.path, "", api)
        answer = await self._http.post(url, headers, conversation.body())
        with contextlib.closing(answer):
            body = await answer.read()
        return _Response(answer.status, _proxy_headers(answer), body)


@contextlib.contextmanager
def calling(base: str, headers: HeaderList | None = None) -> Iterator[Caller]:
    """Yields a caller of the endpoint at a base URL, with an event loop of its own."""

    async def connect() -> Http:
        return Http(_SILENCE_SECONDS)

    with asyncio.Runner() as runner:
        http = runner.run(connect())
        try:
            yield Caller(runner, http, base, headers or [])
        finally:
            runner.run(http.close())


def answered(api: Api, status: int, body: bytes) -> Json:
    """Returns a response's parsed body, or raises CallError unless it holds an answer."""
    quoted = body[:_QUOTED_BYTES].decode(errors="replace")
    if status != 200:
        raise CallError(f"The endpoint sent status {status}: {quoted!r}")
    parsed = object_in(body)
    if not api.answers(parsed):
        raise CallError(f"The endpoint sent no answer in the form of the {api.name} API: {quoted!r}")
    return parsed


def _proxy_headers(answer: Answer) -> dict[str, str]:
    found = {}
    for raw_name, value in answer.headers:
        name = raw_name.decode("latin-1")
        if name.startswith(_PROXY_HEADER):
            found[name.removeprefix(_PROXY_HEADER)] = value.decode("latin-1")
    return found
