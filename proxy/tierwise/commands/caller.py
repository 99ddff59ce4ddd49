"""A small client of the three APIs, for commands that play the app."""

import asyncio
import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tierwise.upstream import urls
from tierwise.upstream.http import Http, UpstreamError
from tierwise.upstream.redaction import MASK, SHORTEST_SECRET
from tierwise.upstream.target import HeaderList
from tierwise_core.apis.api import Api
from tierwise_core.apis.requests import Items
from tierwise_core.common.exact_json import Json, dumps, object_in
from tierwise_core.common.profiles import Profile
from tierwise_core.common.transcript import Outcome, Role, Text

_SILENCE_SECONDS = 600
_MOST_OUTPUT = 4096


class CallError(Exception):
    """The endpoint gave no answer; the message says why."""


@dataclass
class Conversation:
    api: Api
    model: str
    system: str
    tools: Mapping[str, Sequence[str]]  # each with the names of its arguments
    profile: Profile = field(default_factory=Profile)
    project: str | None = None  # for a proxy
    history: Items = field(default_factory=list)

    def say(self, role: Role, text: str) -> None:
        self.history += self.api.say(role, text, self.profile)

    def call(self, tool: str, arguments: Json) -> Items:
        """Adds a call as if the model had made it, and returns it."""
        name, text = f"call{len(self.history):05d}", json.dumps(arguments)  # Mistral wants nine letters or digits
        answer: Items
        if self.api.name == "anthropic":
            block = {"type": "tool_use", "id": name, "name": tool, "input": arguments}
            answer = [{"role": "assistant", "content": [block]}]
        elif self.api.name == "responses":
            answer = [{"type": "function_call", "call_id": name, "name": tool, "arguments": text}]
        else:
            call = {"id": name, "type": "function", "function": {"name": tool, "arguments": text}}
            answer = [self.api.say("assistant", "", self.profile)[0] | {"content": None, "tool_calls": [call]}]
        self.history += answer
        return answer

    def report(self, answer: Items, result: str) -> None:
        """Gives this result to each of an answer's calls."""
        self.history += self.api.results(answer, [(call.id, Outcome(result)) for call in self.api.calls(answer)])

    def body(self) -> bytes:
        body = self.api.request(self.system, [self.api.pack([item]) for item in self.history], _MOST_OUTPUT)
        if self.api.name == "chat":
            del body["max_tokens"]  # optional, and servers differ on its name
        tools = [
            self.api.tool(
                name,
                f"The app's {name} tool.",
                {"type": "object", "properties": {a: {"type": "string"} for a in takes}},
            )
            for name, takes in self.tools.items()
        ]
        return dumps({"model": self.model} | ({"tools": tools} if tools else {}) | body)


class Reply(NamedTuple):
    answer: Items
    text: str
    headers: dict[str, str]  # the proxy's own, without their prefix


class Caller:
    def __init__(self, runner: asyncio.Runner, http: Http, base: str, key: str, headers: HeaderList) -> None:
        self._runner, self._http, self._base, self._key, self._headers = runner, http, base, key, headers

    def ask(self, conversation: Conversation) -> Reply:
        """Leaves the history as it is."""
        api, replies = conversation.api, conversation.api
        try:
            status, headers, raw = self._runner.run(self._post(conversation))
        except UpstreamError as error:
            raise CallError(str(error)) from None
        if len(self._key) >= SHORTEST_SECRET:  # some providers quote it
            raw = raw.replace(self._key.encode(), MASK.encode())
        reply = object_in(raw)
        answer = next(iter(replies.answers(reply)), None) if status == 200 else None
        if not answer:
            what = f"status {status}" if status != 200 else f"no answer in the form of the {api.name} API"
            raise CallError(f"The endpoint sent {what}: {raw[:300].decode(errors='replace')!r}")
        text = "".join(part.text for part in api.parts(answer) if isinstance(part, Text))
        return Reply(answer, text, headers)

    async def _post(self, conversation: Conversation) -> tuple[int, dict[str, str], bytes]:
        api, body = conversation.api, conversation.body()
        headers = [("content-type", "application/json"), *self._headers]
        if api.name == "anthropic":
            headers.append(("anthropic-version", "2023-06-01"))
        if self._key:
            is_bearer = api.name != "anthropic"
            headers.append(("authorization", f"Bearer {self._key}") if is_bearer else ("x-api-key", self._key))
        path = f"/project/{conversation.project}/v1{api.path}" if conversation.project else api.path
        answer = await self._http.post(urls.address(self._base, path, ""), headers, body)
        try:
            named = ((name.decode("latin-1"), value.decode("latin-1")) for name, value in answer.headers)
            ours = {name.removeprefix("x-tierwise-"): value for name, value in named if name.startswith("x-tierwise-")}
            return answer.status, ours, await answer.read()
        finally:
            answer.close()


@contextlib.contextmanager
def calling(base: str, key: str = "", headers: HeaderList | None = None) -> Iterator[Caller]:
    async def connect() -> Http:
        return Http(_SILENCE_SECONDS)

    with asyncio.Runner() as runner:
        http = runner.run(connect())
        try:
            yield Caller(runner, http, base, key, headers or [])
        finally:
            runner.run(http.close())
