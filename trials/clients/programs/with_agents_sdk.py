"""An ordinary agent of the OpenAI Agents SDK, which knows nothing of the proxy."""

import sys
from pathlib import Path

from agents import Agent, Runner, function_tool


@function_tool
def read(path: str) -> str:
    """Read a file."""
    return Path(path).read_text()


model, prompt = sys.argv[1:]
agent = Agent(name="Reader", instructions="You are a careful engineer.", model=model, tools=[read])
print(*Runner.run_sync(agent, prompt, max_turns=200).to_input_list(), sep="\n")
