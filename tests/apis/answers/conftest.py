import pytest

from tests.recall.scenes import OURS, tool_names
from tests.support import source_file
from tierwise.simulator import flavours


@pytest.fixture
def proxy(start_proxy):
    return start_proxy(budget=2000)


@pytest.fixture
def rewritten(proxy, provider):
    """Makes an agent whose history has been rewritten, so that the model has our tools."""

    def make(api, stream=True):
        if api == "anthropic":
            provider.flavour = flavours.ANTHROPIC
        agent = proxy.agent(api=api)
        agent.work()
        agent.add_results(source_file("long", 2500))
        agent.history += [{"role": "assistant", "content": "Read."}]
        agent.say("And now?")
        assert OURS[0] in tool_names(agent.exchanges[-1].sent)
        agent.history.append({"role": "user", "content": "Go on."})
        agent.stream = stream
        return agent

    return make
