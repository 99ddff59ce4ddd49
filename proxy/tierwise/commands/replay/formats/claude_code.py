"""Reads Claude Code's logs: each branch of a log's tree becomes the request that the client sent last on it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from tierwise.commands.replay.formats.claude_code_tree import Message, Node, Shape, Tree
from tierwise.commands.replay.records import Record
from tierwise.commands.replay.traces import Recording, Trace
from tierwise_core.apis import APIS
from tierwise_core.common.exact_json import Json


def recognises(record: Record) -> bool:
    if record.get("type") not in ("user", "assistant"):
        return False
    return "parentUuid" in record.value


def read(name: str, records: Sequence[Record]) -> list[Recording]:
    """Reads the main agent and each sub-agent as a recording of its own."""
    tree = Tree()
    for record in records:
        tree.add(record)

    by_agent: dict[str, list[Trace]] = defaultdict(list)
    for answer in tree.last_answers():
        messages = list(_as_sent(answer.path()))
        shape = tree.shapes.get(answer.agent) or _guess_shape(messages)
        by_agent[answer.agent].append(_trace(name, messages, shape))

    recordings = []
    for agent, traces in by_agent.items():
        own_name = name
        if agent and len(by_agent) > 1:
            own_name += f" (sub-agent {agent[:8]})"
        recordings.append(Recording(own_name, traces))
    return recordings


def _as_sent(path: Sequence[Node]) -> Iterator[Node]:
    """Yields messages as the client sends them: between answers, one user message and at most one system message."""
    waiting: list[Node] = []
    for node in path:
        if node.role == "assistant":
            yield from _merged_by_role(waiting)
            yield node
            waiting = []
            if node.results:
                waiting.append(Node(None, node.agent, "user", node.results_at, node.results))
        elif node.blocks:
            waiting.append(node)


def _merged_by_role(nodes: Sequence[Node]) -> Iterator[Node]:
    for role in ("user", "system"):
        own = [node for node in nodes if node.role == role]
        if own:
            blocks = [block for node in own for block in node.blocks]
            sent_at = max(node.at for node in nodes)
            yield replace(own[0], blocks=blocks, at=sent_at)


def _guess_shape(messages: Sequence[Node]) -> Shape:
    """Returns a stub of each tool that was called, for a log that doesn't say which tools there were."""
    names = set()
    for message in messages:
        for call in message.calls:
            names.add(str(call.get("name")))
    tools = []
    for name in sorted(names):
        tools.append({"name": name, "input_schema": {"type": "object"}})
    return Shape(tools=tools)


def _trace(name: str, messages: Sequence[Node], shape: Shape) -> Trace:
    answers: dict[int, Message] = {}  # those that were asked for on this branch, by index
    for index, node in enumerate(messages):
        if node.message and not node.is_inherited:
            answers[index] = node.message

    sizes = {}
    outputs = {}
    for index, answer in answers.items():
        if answer.usage and answer.usage.prompt_tokens:
            sizes[index] = answer.usage.prompt_tokens
            outputs[index] = answer.usage.output_tokens or 0

    models = Counter(answer.model for answer in answers.values())
    [(most_used, _)] = models.most_common(1)
    system = "\n".join(str(block.get("text")) for block in shape.system)
    body = {
        "model": most_used,
        "system": [{"type": "text", "text": system, "cache_control": _marker(answers.values())}],
        "tools": shape.tools,
        "messages": [{"role": node.role, "content": node.blocks} for node in messages],
    }
    times = [node.at for node in messages]
    return Trace(name, APIS["anthropic"], body, times, inherited=min(answers), sizes=sizes, outputs=outputs)


def _marker(answers: Iterable[Message]) -> Json:
    """Returns the cache marker that Claude Code sets on its system text. Logs lack it, but usage shows its lifetime."""
    for answer in answers:
        if answer.usage and answer.usage.is_cached_for_an_hour:
            return {"type": "ephemeral", "ttl": "1h"}
    return {"type": "ephemeral", "ttl": "5m"}
