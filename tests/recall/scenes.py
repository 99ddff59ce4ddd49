"""How a conversation gets to the point where something is out of view, and what the model then hears."""

from tests.support import source_file, text_of, tool
from tierwise.simulator import Answer

BUDGET = 4000
OURS = ["context_search", "context_read", "context_ask", "show_context"]
SECRET = "the lighthouse keeper rows out at dawn"
SEARCH = tool("context_search", query="lighthouse keeper")
READ = tool("context_read", id="m3")


def file_with(*lines, tokens=600):
    """They are in the middle, which no excerpt keeps."""
    return "\n".join([source_file("top", tokens // 2), *lines, source_file("bottom", tokens // 2)])


FILE = file_with(SECRET)


def bury(agent, result=FILE, **options):
    """Makes `result` message m3, and works until it has left view. One call is left open."""
    agent.work(**options)
    agent.report(result, then=Answer(calls=[tool("run")]))
    agent.work(**options)
    agent.work_until_rewritten(**options)
    while SECRET in text_of(agent.exchanges[-1].messages):
        agent.work_until_rewritten(**options)
    return agent


def go_on(agent, *replies, **options):
    """The next request, with a reply for each of its rounds."""
    if agent.open_calls:
        agent.add_results(*["ok"] * len(agent.open_calls))
    else:
        agent.history.append({"role": "user", "content": "Go on."})
    return agent.send(*replies, **options)


def call(agent, name, **arguments):
    """What the model is told when it calls one of our tools."""
    exchange = go_on(agent, Answer(calls=[tool(name, **arguments)]), Answer("Noted."))
    assert len(exchange.attempts) == 2
    return results(exchange.sent)[-1]


def history(request):
    return request.body.get("messages") or request.body["input"]


def results(request):
    """The text of each tool result in a request."""
    found = []
    for message in history(request):
        if message.get("role") == "tool":
            found.append(message["content"])
        elif message.get("type") == "function_call_output":
            found.append(message["output"])
        elif isinstance(message.get("content"), list):
            found += [block["content"] for block in message["content"] if block["type"] == "tool_result"]
    return [text if isinstance(text, str) else "".join(part.get("text", "") for part in text) for text in found]


def tool_names(request):
    return [definition.get("function", definition)["name"] for definition in request.body.get("tools", [])]


def assert_hidden(exchange):
    assert [name for name in OURS if name in exchange.response.text] == []
