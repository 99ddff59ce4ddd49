"""Codex's newer models call tools by writing JavaScript in a custom tool call, which the simulator can't spell."""

import json
from dataclasses import replace
from pathlib import Path

from tierwise.simulator import Answer, Call, Raw, Request, Simulator
from tierwise.simulator.apis import Turn, api_for
from tierwise.simulator.apis.base import named_event

TOOL = "exec"


def cat(path: Path) -> Call:
    arguments = json.dumps({"cmd": f"cat {path.name}", "login": False})
    return Call(TOOL, {"source": f"text((await tools.exec_command({arguments})).output);"})


def respell(provider: Simulator, request: Request, answer: Answer) -> Answer | Raw:
    """The same answer as a stream of whole items, which is all that Codex reads."""
    if [call.name for call in answer.calls] != [TOOL]:
        return answer
    api, flavour = api_for(request.path), provider.flavour
    usage = provider.cache.use(api.read(request.body), flavour.caching, flavour.min_cached)
    # A number apart from the simulator's own, since ids are made of it.
    response = api.whole(Turn(1000 + len(provider.requests), request.body, answer, replace(usage, output=100), False))
    call = response["output"][-1]
    call |= {"type": "custom_tool_call", "input": json.loads(call.pop("arguments"))["source"]}
    events = [{"type": "response.created", "response": response | {"status": "in_progress", "output": []}}]
    for index, item in enumerate(response["output"]):
        for stage in ("added", "done"):
            events.append({"type": f"response.output_item.{stage}", "output_index": index, "item": item})
    events.append({"type": "response.completed", "response": response})
    stream = b"".join(named_event(event | {"sequence_number": number}) for number, event in enumerate(events))
    return Raw(200, stream, {"content-type": "text/event-stream"})
