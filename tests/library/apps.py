"""Apps that use the library with an official SDK, and keep that SDK's objects in their history."""

import json

import anthropic
import openai

from tests.support import CLIENT_HEADER, source_file, tool
from tests.support.wires import WIRES
from tierwise import Request, Send
from tierwise.simulator import Answer

SYSTEM = "You are a careful engineer."


class App:
    """Runs the loop of docs/library.md. Attributes may change at any time."""

    def __init__(self, engine, provider, api):
        self.engine = engine
        self.provider = provider
        self.api = api
        self.wire = WIRES[api]
        self.history = []
        self.open_calls = []
        self.policy = None
        self.options = {}  # of each Request
        self.sends = []  # of the latest request
        if api == "anthropic":
            self.client = anthropic.AsyncAnthropic(base_url=provider.url, api_key="sk-test", max_retries=0)
            self.create = self.client.messages.create
        else:
            self.client = openai.AsyncOpenAI(base_url=f"{provider.url}/v1", api_key="sk-test", max_retries=0)
            self.create = self.client.responses.create if api == "responses" else self.client.chat.completions.create

    def body(self):
        tools = [self.wire.tool("read")]
        return {"model": self.wire.model, "tools": tools} | self.wire.request(SYSTEM, self.history)

    def request(self):
        return Request(self.api, self.body(), **self.options)

    async def ask_model(self, body):
        return await self.create(**json.loads(body))

    async def post(self, body):
        return await self.create(**json.loads(body), extra_headers={CLIENT_HEADER: "app"})

    async def send(self, *replies):
        self.provider.script(*replies, client="app")
        self.sends = []
        step = await self.engine.prepare(self.request(), self.policy)
        while isinstance(step, Send):
            self.sends.append(step)
            try:
                response = await self.post(step.body)
            except (openai.APIStatusError, anthropic.APIStatusError) as error:
                step = await self.engine.refused(step, error.status_code, error.response.content)
                if step is None:
                    raise
            else:
                step = await self.engine.answered(step, response)
        answer = self.wire.whole(json.loads(json.dumps(step.body)))  # a reply is plain data
        self.history += answer
        self.open_calls = self.wire.call_ids(answer)
        await self.engine.finish_jobs()
        return step

    async def say(self, text, *replies):
        self.history.append({"role": "user", "content": text})
        return await self.send(*replies)

    async def report(self, result, *replies):
        self.history += self.wire.results([(call, result) for call in self.open_calls])
        return await self.send(*replies)

    async def work(self, steps):
        """Makes this many requests of a task in which the model reads one file after another."""
        replies = []
        for _ in range(steps):
            number = len(self.history)
            answer = Answer(calls=[tool("read", path=f"src/module_{number}.py")])
            if self.open_calls:
                replies.append(await self.report(source_file(number, 500), answer))
            else:
                replies.append(await self.say("Find out why the totals are wrong.", answer))
        return replies

    async def work_until(self, condition):
        replies = []
        while not condition():
            assert len(replies) < 200, "it never happened"
            replies += await self.work(1)
        return replies

    def answer_as_objects(self, response):
        """Returns what an app that uses the SDK adds to its history."""
        if self.api == "chat":
            return [response.choices[0].message]
        if self.api == "anthropic":
            return [{"role": "assistant", "content": response.content}]
        return response.output
