"""Plays the app in a case: it loads the turns into an engine, and asks the probe with the engine and without."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import replace

from tierwise.commands.caller import Conversation, answered
from tierwise.commands.evaluation.cases import Case
from tierwise.commands.evaluation.endpoint import Response
from tierwise.commands.offline import give_answer, response_with
from tierwise.common.catalog import Catalog
from tierwise.engine.engine import Engine
from tierwise.engine.progress import Reply, Send
from tierwise.engine.request import Request
from tierwise_core.apis.api import Api
from tierwise_core.common.exact_json import Json, dumps
from tierwise_core.common.transcript import Text

Post = Callable[[bytes], Awaitable[Response]]

_MOST_TOOL_ROUNDS = 3
_NO_TOOLS_NOW = "This tool is unavailable now. Answer from the conversation so far."
_OPEN_THINKING = re.compile(r"^\s*<think>.*?</think>", re.DOTALL)  # local models think in the open


class App:
    """One conversation with one model, which `post` reaches."""

    def __init__(self, case: Case, api: Api, model: str, engine: Engine, post: Post) -> None:
        self._case = case
        self._api = api
        self._engine = engine
        self._post = post
        profile = Catalog({}).profile(model)
        self._conversation = Conversation(api, model, case.system, case.tools, profile)
        self.replies: list[Reply] = []  # the engine's, to the probe and to the results of the app's tools

    async def load(self) -> None:
        """Takes the scripted turns through the engine one request at a time, so that they age as live ones do."""
        conversation = self._conversation
        for turn in self._case.turn:
            conversation.say("user", turn.user)
            if turn.tool and turn.result:
                body = conversation.body()
                call = conversation.call(turn.tool, dict(turn.arguments))
                await self._load(body)
                conversation.report(call, turn.result)
            body = conversation.body()
            conversation.say("assistant", turn.assistant)
            await self._load(body)
        conversation.say("user", self._case.probe)

    async def ask_directly(self) -> str:
        """Returns the model's answer to the probe, given the whole history."""
        return await self._ask(self._send_directly)

    async def ask_through_engine(self) -> str:
        """Returns the model's answer to the probe, given what the engine sends."""
        return await self._ask(self._send_through_engine)

    async def _load(self, body: bytes) -> None:
        """Loads one request, whose answer is the last item of the history."""
        step = await self._engine.prepare(self._request(body))
        if isinstance(step, Send):
            answer = self._conversation.history[-1:]
            await give_answer(self._engine, step, response_with(self._api, answer))

    async def _ask(self, send: Callable[[bytes], Awaitable[Json]]) -> str:
        """Asks until the model answers in words. The app's tools give nothing again, since memory is under test."""
        api = self._api
        conversation = replace(self._conversation, history=list(self._conversation.history))
        for _ in range(1 + _MOST_TOOL_ROUNDS):
            response = await send(conversation.body())
            answer = api.answers(response)[0]
            if not api.calls(answer):
                break
            conversation.history += answer
            conversation.report(answer, _NO_TOOLS_NOW)
        text = "".join(part.text for part in api.parts(answer) if isinstance(part, Text))
        return _OPEN_THINKING.sub("", text).strip()

    async def _send_directly(self, body: bytes) -> Json:
        response = await self._post(body)
        return answered(self._api, response.status, response.body)

    async def _send_through_engine(self, body: bytes) -> Json:
        step = await self._engine.prepare(self._request(body))
        while isinstance(step, Send):
            step = await self._next_step(step)
        self.replies.append(step)
        return step.body

    async def _next_step(self, send: Send) -> Send | Reply:
        """Posts what the engine sends, and gives it the answer or the refusal."""
        status, body = await self._post(send.body)
        if status != 200:
            retry = await self._engine.refused(send, status, body)
            if retry:
                return retry
        return await self._engine.answered(send, answered(self._api, status, body))

    def _request(self, body: bytes) -> Request:
        return Request(self._api.name, body, ask_model=self._ask_model)

    async def _ask_model(self, body: bytes) -> bytes:
        return dumps(await self._send_directly(body))
