"""A fake LLM provider on loopback, with a prompt cache and the validity rules of real ones.

It shares no code with the rewriting side, so it can judge what the proxy sends.

    with Simulator(flavours.DEEPSEEK) as provider:
        provider.script(Answer(calls=[Call("read", {"path": "a.py"})]), Answer("Done."))
        ...  # point a client at provider.url
        provider.requests[-1].usage.cached
"""

from tierwise.simulator import flavours
from tierwise.simulator.flavours import Flavour
from tierwise.simulator.prompt import Usage
from tierwise.simulator.record import Request
from tierwise.simulator.script import Answer, Call, HangUp, Raw, Reply
from tierwise.simulator.server import Simulator

__all__ = ["Answer", "Call", "Flavour", "HangUp", "Raw", "Reply", "Request", "Simulator", "Usage", "flavours"]
