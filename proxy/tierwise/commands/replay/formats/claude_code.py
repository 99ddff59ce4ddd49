"""Reads Claude Code's logs: each branch of a log's tree becomes the request that the client sent last on it."""

from collections import defaultdict
from collections.abc import Sequence

from tierwise.commands.replay.formats import branches
from tierwise.commands.replay.formats.branches import Node
from tierwise.commands.replay.formats.claude_code_tree import Shape, Tree
from tierwise.commands.replay.records import Log, Record
from tierwise.commands.replay.traces import Recording, Trace
from tierwise_core.apis import APIS
from tierwise_core.common.exact_json import Json


def recognises(record: Record) -> bool:
    if record.get("type") not in ("user", "assistant"):
        return False
    return "parentUuid" in record.value


def read(log: Log, records: Sequence[Record]) -> list[Recording]:
    """Reads the main agent and each sub-agent as a recording of its own."""
    tree = Tree()
    log.each(records, tree.add)

    by_agent: dict[str, list[Trace]] = defaultdict(list)
    for answer in branches.last_answers(tree.answers.values()):
        messages = list(branches.as_sent(answer))
        shape = tree.shapes.get(answer.agent) or Shape(tools=branches.called_tools(messages))
        by_agent[answer.agent].append(_trace(log.name, messages, shape))

    recordings = []
    for agent, traces in by_agent.items():
        name = log.name
        if agent and len(by_agent) > 1:
            name += f" (sub-agent {agent[:8]})"
        recordings.append(Recording(name, traces, client="Claude Code"))
    return recordings


def _trace(name: str, messages: Sequence[Node], shape: Shape) -> Trace:
    system = "\n".join(str(block.get("text")) for block in shape.system)
    fields = {"system": [{"type": "text", "text": system, "cache_control": _marker(messages)}], "tools": shape.tools}
    return branches.trace_of(name, APIS["anthropic"], fields, messages, branches.as_anthropic)


def _marker(messages: Sequence[Node]) -> Json:
    """Returns the cache marker that Claude Code sets on its system text. Logs lack it, but usage shows its lifetime."""
    is_for_an_hour = any(node.reported and node.reported.usage.long_share for node in messages)
    return {"type": "ephemeral", "ttl": "1h" if is_for_an_hour else "5m"}
