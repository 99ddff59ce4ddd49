"""The calls that Codex takes and the simulator can't spell: JavaScript, tool search, and tools in a namespace."""

from dataclasses import replace

from tierwise.simulator import Answer, Call, Raw, Request, Simulator
from tierwise.simulator.apis import Turn, api_for
from tierwise.simulator.apis.base import named_event

SCRIPT = "exec"
TOOL_SEARCH = "tool_search"


def script(source: str) -> Call:
    """Codex's newer models call tools by writing JavaScript."""
    return Call(SCRIPT, {"source": source})


def respell(provider: Simulator, request: Request, answer: Answer) -> Answer | Raw:
    """The same answer as a stream of whole items, which is all that Codex reads."""
    fields = _fields(answer.calls[0]) if answer.calls else None
    if fields is None:
        return answer
    api, flavour = api_for(request.path), provider.flavour
    request.usage = provider.cache.use(api.read(request.body), flavour.caching, flavour.min_cached)
    usage = replace(request.usage, output=100)
    # A number apart from the simulator's own, since ids are made of it.
    response = api.whole(Turn(1000 + len(provider.requests), request.body, answer, usage, False))
    call = response["output"][-1] | fields
    response["output"][-1] = {name: value for name, value in call.items() if value is not None}
    events = [{"type": "response.created", "response": response | {"status": "in_progress", "output": []}}]
    for index, item in enumerate(response["output"]):
        for stage in ("added", "done"):
            events.append({"type": f"response.output_item.{stage}", "output_index": index, "item": item})
    events.append({"type": "response.completed", "response": response})
    stream = b"".join(named_event(event | {"sequence_number": number}) for number, event in enumerate(events))
    return Raw(200, stream, {"content-type": "text/event-stream"})


def _fields(call: Call) -> dict | None:
    """The fields in which a call differs from a plain function's. Those that it lacks are None."""
    if call.name == SCRIPT:
        return {"type": "custom_tool_call", "input": call.arguments["source"], "arguments": None}
    if call.name == TOOL_SEARCH:
        return {"type": "tool_search_call", "execution": "client", "arguments": dict(call.arguments), "name": None}
    namespace, _, name = call.name.rpartition(".")
    return {"namespace": namespace, "name": name} if namespace else None
