"""Clients that leave their history with the provider, and what the model reads for them."""

import json

from tests.support import Agent, source_file, tool
from tests.support.wires import events
from tierwise.simulator import Answer
from tierwise.simulator.reading import whole_text

BUDGET = 2000
TASK = "Find out why the totals are wrong."
LONG = source_file("long", 2500)
RUN = tool("run")


class Chaining(Agent):
    """Sends only what is new, and the id of the last response."""

    previous = None
    known = 0  # items of its history that the provider has

    def __init__(self, proxy, **options):
        super().__init__(proxy.http, proxy.url, proxy.provider, api="responses", **options)

    def body(self):
        body = super().body() | {"store": True} | self.fields
        return body | {"input": self.history[self.known :], "previous_response_id": self.previous}

    def send(self, *replies, status=200, **options):
        exchange = super().send(*replies, status=status, **options)
        if status == 200:
            [self.previous] = {response["id"] for response in responses_in(exchange)}
            self.known = len(self.history)
        return exchange


class Referring(Chaining):
    """Sends its whole history, but the model's items only by their ids."""

    def body(self):
        items = [self.reference(item) if "id" in item else item for item in self.history]
        return super().body() | {"input": items, "previous_response_id": None}

    def reference(self, item):
        return {"type": "item_reference", "id": item["id"]}


def responses_in(exchange):
    """Every copy of the response that the client got."""
    if not exchange.body.get("stream"):
        return [exchange.response.json()]
    return [event["response"] for event in events(exchange.response.content) if "response" in event]


def read(exchange):
    """All that the model read, wherever the provider got it from."""
    return whole_text(exchange.sent)


def is_untouched(exchange):
    return exchange.sent.raw == exchange.raw


def rewritten(agent):
    """Works until LONG is out of view. One call is left open."""
    agent.work(thinking=True)
    agent.report(LONG, then=Answer("Read."))
    assert LONG not in read(agent.say("And now?", Answer(calls=[RUN])))
    return agent


def last_round(exchange):
    """The provider's own last response."""
    raw = exchange.sent.response
    return events(raw)[-1]["response"] if exchange.body.get("stream") else json.loads(raw)
