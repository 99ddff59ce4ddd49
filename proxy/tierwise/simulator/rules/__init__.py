"""Why providers refuse a history. A rule yields its complaints, in the provider's words where those are known."""

from collections.abc import Callable, Iterator

from tierwise.simulator.prompt import Prompt

Rule = Callable[[Prompt], Iterator[str]]
