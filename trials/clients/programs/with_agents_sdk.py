"""An ordinary agent of the OpenAI Agents SDK, which knows nothing of the proxy."""

import sys
from pathlib import Path

from agents import Agent, Runner, function_tool


@function_tool
def read(path: str) -> str:
    """Read a file."""
    return Path(path).read_text()


model, prompt, *flags = sys.argv[1:]
agent = Agent(name="Reader", instructions="You are a careful engineer.", model=model, tools=[read])
result = Runner.run_sync(agent, prompt, max_turns=200, auto_previous_response_id="--chain" in flags)
print(*result.to_input_list(), sep="\n")
