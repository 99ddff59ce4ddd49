"""A stand-in for the model that writes summaries, for shadow mode and replay, which price a call and never make it."""

from tierwise.jobs.side_calls import AskModel
from tierwise_core.apis.api import Api
from tierwise_core.common.exact_json import dumps
from tierwise_core.steering import summarising


def summary_tokens(budget: int) -> int:
    """Guesses a summary's length: a model that keeps to its number of words fills about half of the cap."""
    return summarising.cap(budget) // 2


def stand_in(api: Api, budget: int) -> AskModel:
    """Answers every call with filler of a summary's length. It reports no usage, so the tokens are counted by us."""

    async def ask_model(request: bytes) -> bytes:
        filler = " ".join(["summary"] * summary_tokens(budget))
        reply = api.own_reply(filler, "stand-in", "", 0)
        del reply[api.usage_field]
        return dumps(reply)

    return ask_model
