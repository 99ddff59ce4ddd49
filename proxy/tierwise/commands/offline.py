"""An engine for commands that bring their own traffic: it leaves nothing on disk, and needs no provider."""

import sys
import time
from collections.abc import Callable
from typing import Any

from tierwise.archive.databases.in_memory import InMemory
from tierwise.engine.engine import Engine
from tierwise.engine.progress import Send
from tierwise.server.embedded import OwnSettings
from tierwise_core.apis.api import Api
from tierwise_core.apis.messages import Items
from tierwise_core.common.exact_json import Json
from tierwise_core.common.usage import Usage


class SetClock:
    """A clock that shows the time that it was last set to."""

    def __init__(self) -> None:
        self.now = 0.0

    def __call__(self) -> float:
        return self.now


def offline_engine(clock: Callable[[], float] = time.time, **settings: Any) -> Engine:
    """Returns an engine with an archive in memory, and with no settings but these.

    Its side calls have no daily cap, since a whole log may be replayed at one moment.
    """
    own_settings = OwnSettings(side_tokens_per_day=sys.maxsize, **settings)
    return Engine(own_settings, clock=clock, database=InMemory())


async def give_answer(engine: Engine, send: Send, response: Json) -> None:
    """Ends a request with a response that was fixed in advance, and waits for the jobs that the request set off."""
    step = await engine.answered(send, response)
    if isinstance(step, Send):  # the engine would ask again, but there is no second answer
        await engine.abandon(step)
    await engine.finish_jobs()


def response_with(api: Api, answer: Items, usage: Usage | None = None) -> Json:
    """Returns the response in which a provider would give an answer, and report its usage."""
    response = api.own_reply("", "offline", "", 0)
    if usage:
        response[api.usage_field] = api.spelled(usage)
    return api.with_answer(response, answer)
