"""An ordinary agent of Google's Agent Development Kit, which knows nothing of the proxy."""

import asyncio
import sys
from pathlib import Path

from google.adk import Agent
from google.adk.runners import InMemoryRunner


def read(path: str) -> str:
    """Read a file."""
    return Path(path).read_text()


model, prompt = sys.argv[1:]
agent = Agent(name="reader", model=model, instruction="You are a careful engineer.", tools=[read])
events = asyncio.run(InMemoryRunner(agent).run_debug(prompt, quiet=True))
print(*(event.model_dump_json(exclude_none=True) for event in events), sep="\n")
