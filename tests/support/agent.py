"""A scripted client that keeps its whole history, as real agents do.

agent.say("Fix the bug.", Answer(calls=[tool("read", path="a.py")]))
last = agent.report("print(1)", then=Answer("Fixed."))
last.sent.body  # what the provider received
"""

import contextlib
import copy
import itertools
import json
from dataclasses import dataclass
from http.client import HTTPConnection

import httpx

from tests.support.material import prose, source_file, tool
from tests.support.wires import ALL_WIRES
from tierwise.simulator import Answer, Request
from tierwise.simulator.prompt import canonical, count_tokens

CLIENT_HEADER = "x-test-request-id"
"""Side calls carry no request id of the client's, so this tells the provider whose request it has."""

_names = (f"agent-{number}" for number in itertools.count())


@dataclass
class Exchange:
    """One request, as the client and the provider each saw it."""

    raw: bytes
    response: httpx.Response
    attempts: list[Request]

    @property
    def body(self):
        return json.loads(self.raw)

    @property
    def sent(self):
        return self.attempts[-1]

    @property
    def messages(self):
        """The history that the provider received."""
        body = self.sent.body.get("request", self.sent.body)
        return body.get("messages") or body.get("contents") or body["input"]

    @property
    def history_tokens(self):
        """The part of the prompt that the budget limits, in a Chat request. System text and tools come on top."""
        preamble = [*self.sent.body.get("tools", []), self.messages[0]]
        return self.tokens("sent") - sum(count_tokens(canonical(part)) for part in preamble)

    @property
    def action(self):
        return self.header("action")

    @property
    def reason(self):
        return self.header("reason")

    @property
    def conversation(self):
        return self.header("conversation")

    def header(self, name):
        return self.response.headers.get(f"x-tierwise-{name}")

    def tokens(self, kind):
        return int(self.header(f"tokens-{kind}"))


class Agent:
    """Keyword arguments that are not named here go into each request's body. Attributes may change at any time."""

    def __init__(
        self,
        http,
        url,
        provider,
        *,
        api="chat",
        stream=False,
        key="sk-test-key",
        system="You are a careful engineer.",
        tools=("read", "write", "run"),
        headers=None,
        **fields,
    ):
        self.http, self.url, self.provider = http, url, provider
        self.wire, self.stream, self.key, self.system, self.tools = ALL_WIRES[api], stream, key, system, tools
        self.headers = headers or {}
        self.fields = {"model": self.wire.model} | fields
        self.name = next(_names)
        self.history = []
        self.exchanges = []
        self.open_calls = []
        self.may_fail_open = False
        self.steps = 0

    def say(self, content, *replies, **options):
        self.history.append({"role": "user", "content": content})
        return self.send(*replies, **options)

    def report(self, *results, then=None, **options):
        """Give one result for each call of the last answer."""
        self.add_results(*results)
        return self.send(*([then] if then else []), **options)

    def add_results(self, *results):
        self.history += self.wire.results(list(zip(self.open_calls, results, strict=True)))
        self.open_calls = []

    def work(self, steps=1, *, tokens=500, thinking=False, **options):
        """Make this many requests of a task in which the model reads one file after another."""
        done = []
        for _ in range(steps):
            self.steps += 1
            answer = Answer(
                prose(self.steps, 20),
                thinking=prose(f"thought {self.steps}", 40) if thinking else "",
                calls=[tool("read", path=f"src/module_{self.steps}.py")],
            )
            if self.open_calls:
                results = [source_file(self.steps - 1, tokens) for _ in self.open_calls]
                done.append(self.report(*results, then=answer, **options))
            else:
                done.append(
                    self.say("Go on." if self.history else "Find out why the totals are wrong.", answer, **options)
                )
        return done

    def work_until_rewritten(self, **options):
        for _ in range(200):
            [exchange] = self.work(**options)
            if exchange.action == "rewritten":
                return exchange
        raise AssertionError("the history was never rewritten")

    def finish(self, text="Done.", **options):
        """End the model's turn, so that the user can speak."""
        return self.report(*["ok"] * len(self.open_calls), then=Answer(text), **options)

    def fork(self):
        """A second client with a copy of this history."""
        twin = copy.copy(self)
        twin.name, twin.exchanges = next(_names), list(self.exchanges)
        twin.history, twin.headers, twin.fields = copy.deepcopy((self.history, self.headers, self.fields))
        return twin

    def body(self):
        tools = {"tools": [self.wire.tool(name) for name in self.tools]} if self.tools else {}
        stream = {"stream": True} if self.stream else {}
        return self.wire.enveloped(self.fields | stream | tools | self.wire.request(self.system, self.history))

    def send(self, *replies, status=200, headers=None):
        """Send the history as it stands, and add the answer to it."""
        exchange = self.post(json.dumps(self.body()).encode(), *replies, status=status, headers=headers)
        if status == 200:
            response = exchange.response
            wire = self.wire
            answer = wire.streamed(wire.events(response.content)) if self.stream else wire.whole(response.json())
            self.history += answer
            self.open_calls = self.wire.call_ids(answer)
        return exchange

    def post(self, raw, *replies, status=200, headers=None):
        """Send these bytes and leave the history alone."""
        seen = len(self.provider.requests)
        response = self.http.send(self.prepare(raw, *replies, headers=headers))
        attempts = [request for request in self.provider.requests[seen:] if request.headers[CLIENT_HEADER] == self.name]
        exchange = Exchange(raw, response, attempts)
        self.exchanges.append(exchange)
        assert response.status_code == status, response.text[:500]
        assert self.may_fail_open or exchange.action != "fail-open"
        return exchange

    def open(self, *replies):
        """Send the history and return the response unread, for tests of streams and of leaving."""
        return self.http.send(self.prepare(json.dumps(self.body()).encode(), *replies), stream=True)

    @contextlib.contextmanager
    def waiting(self, *replies):
        """Send the history, and hang up when the block ends, without having read anything."""
        request = self.prepare(json.dumps(self.body()).encode(), *replies)
        with contextlib.closing(HTTPConnection(request.url.host, request.url.port)) as connection:
            connection.request("POST", request.url.raw_path.decode(), request.content, dict(request.headers))
            yield

    def prepare(self, raw, *replies, headers=None):
        self.provider.script(*replies, client=self.name)
        own = {"content-type": "application/json", CLIENT_HEADER: self.name, **self.wire.credential(self.key)}
        path = self.wire.address(self.fields.get("model"), self.stream)
        return self.http.build_request(
            "POST", self.url + path, content=raw, headers=own | self.headers | (headers or {})
        )
