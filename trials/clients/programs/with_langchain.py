"""An ordinary LangChain agent, which knows nothing of the proxy."""

import sys
from pathlib import Path

from langchain.agents import create_agent


def read(path: str) -> str:
    """Read a file."""
    return Path(path).read_text()


model, prompt = sys.argv[1:]
agent = create_agent(model, tools=[read], system_prompt="You are a careful engineer.")
result = agent.invoke({"messages": [{"role": "user", "content": prompt}]}, {"recursion_limit": 500})
print(*result["messages"], sep="\n")
