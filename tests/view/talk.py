"""A conversation that is planned in process, with no server and no store, and what the model is sent for it."""

import json
from itertools import count
from typing import Any, NamedTuple

from tests.support.material import source_file
from tests.support.wires import WIRES
from tierwise_core.apis import APIS
from tierwise_core.apis.body import Body
from tierwise_core.common.counting import rough_tokens
from tierwise_core.common.policy import Policy
from tierwise_core.common.profiles import profile_for
from tierwise_core.common.transcript import Call, Result, Text
from tierwise_core.conversation.reader import Reader
from tierwise_core.conversation.state import State
from tierwise_core.conversation.view import Summary
from tierwise_core.planner import outgoing
from tierwise_core.planner.advance import advance
from tierwise_core.planner.inputs import Inputs

READER = Reader(rough_tokens)
TASK = "Move the tide tables to the new format."
SUMMARY = "The agent built many targets, and all of them are done."
DAY = 86_400


class Use(NamedTuple):
    """A call with its result. Only Anthropic's API passes `is_error` on."""

    name: str
    arguments: Any
    result: str | None = "ok"
    is_error: bool = False


class Prompt:
    """A request as the model reads it."""

    def __init__(self, api, raw):
        self.history = READER.read(Body(APIS[api], raw))
        self.parts = []
        for message, info in zip(self.history.messages, self.history.info, strict=True):
            items = APIS[api].items(message)
            self.parts += [(info.role, part) for part in APIS[api].parts(items)]
        self.text = "\n".join(_readable(part) for _, part in self.parts)

    def __contains__(self, text):
        return text in self.text

    def __repr__(self):
        return self.text

    def said_by(self, speaker):
        return [part.text for role, part in self.parts if role == speaker and isinstance(part, Text)]

    def all_of(self, kind):
        return [part for _, part in self.parts if isinstance(part, kind)]

    @property
    def results(self):
        return "\n".join(part.text for part in self.all_of(Result))

    def line_with(self, text):
        [line] = [line for line in self.text.split("\n") if text in line]
        return line


def _readable(part):
    if not isinstance(part, Call):
        return part.text
    return part.text.replace("\\n", "\n").replace('\\"', '"')


class Talk:
    """An agent with tool calls. Nothing is planned until `send`."""

    def __init__(self, api="chat", task=TASK, budget=24_000):
        self.api = api
        self.wire = WIRES[api]
        self.policy = Policy(budget=budget, profile=profile_for(self.wire.model, "known", {}))
        self.items = []
        self.numbers = count()
        self.state = State()
        self.summary = None
        self.now = 0
        self.user(task)
        if task == TASK:  # the first step may keep its shape for the order of roles, so no scene should rest on it
            self.run("pwd", "/work")

    def user(self, *texts):
        kind = "input_text" if self.api == "responses" else "text"
        blocks = [{"type": kind, "text": text} for text in texts]
        self.items.append({"role": "user", "content": blocks if len(texts) > 1 else texts[0]})

    def say(self, text):
        self.items.append({"role": "assistant", "content": text})

    def use(self, *uses, ids=None):
        ids = ids or [f"call_{next(self.numbers)}" for _ in uses]
        calls = list(zip(ids, uses, strict=True))
        self.items += self._answer(calls)
        answered = [(call_id, use) for call_id, use in calls if use.result is not None]
        if not answered:
            return
        results = self.wire.results([(call_id, use.result) for call_id, use in answered])
        if self.api == "anthropic":
            for block, (_, use) in zip(results[0]["content"], answered, strict=True):
                block["is_error"] = use.is_error
        self.items += results

    def _answer(self, calls):
        if self.api == "anthropic":
            blocks = [{"type": "tool_use", "id": id, "name": use.name, "input": use.arguments} for id, use in calls]
            return [{"role": "assistant", "content": blocks}]
        functions = [(id, {"name": use.name, "arguments": json.dumps(use.arguments)}) for id, use in calls]
        if self.api == "responses":
            return [{"type": "function_call", "call_id": id, **function} for id, function in functions]
        tool_calls = [{"id": id, "type": "function", "function": function} for id, function in functions]
        return [{"role": "assistant", "content": None, "tool_calls": tool_calls}]

    def run(self, command, output):
        self.use(Use("bash", {"command": command}, output))

    def work(self, steps=40):
        """Does unrelated work, and returns the prompt of a rewrite of all that has happened."""
        for _ in range(steps):
            number = next(self.numbers)
            self.run(f"./build target{number}", source_file(number, 700))
        return self.send(pause=DAY)

    def send(self, pause=1):
        """Plans a request. After a long pause the cache is cold, so the whole history is rewritten."""
        self.now += pause
        fields = {"model": self.wire.model} | self.wire.request("You are a careful agent.", self.items)
        history = READER.read(Body(APIS[self.api], json.dumps(fields).encode()))
        if not self.state.length and pause == DAY:
            self.state = State(length=1, preamble=history.preamble.identity)
        self.decision = advance(history, self.state, self.policy, Inputs(now=self.now, summary=self.summary))
        self.state = self.decision.state
        return Prompt(self.api, outgoing.planned(history, self.decision, {}))

    def summarise(self):
        """Stands in for a summariser that has read every step that the view has shortened."""
        self.summary = Summary(1, self.state.view.whole_from, SUMMARY)


class MiniSwe(Talk):
    """An agent that writes one fenced command in each answer."""

    def run(self, command, output, code=0):
        self.say(f"THOUGHT: On to the next thing.\n\n```bash\n{command}\n```")
        self.user(f"<returncode>{code}</returncode>\n<output>\n{output}\n</output>")


class Cline(Talk):
    """An agent that writes its calls in XML, and gets each result between a heading and an account of the editor."""

    DETAILS = "<environment_details>\n" + "src/open_tab.py\n" * 30 + "</environment_details>"

    def use(self, use):
        arguments = "".join(f"<{name}>{value}</{name}>\n" for name, value in use.arguments.items())
        self.say(f"<thinking>One more step.</thinking>\n\n<{use.name}>\n{arguments}</{use.name}>")
        subject = next(iter(use.arguments.values()))
        self.user(f"[{use.name} for '{subject}'] Result:", use.result, self.DETAILS)

    def run(self, command, output):
        self.use(Use("execute_command", {"command": command}, f"Command executed.\nOutput:\n{output}"))


class OpenHandsInText(Talk):
    """OpenHands, with a model that has no tool calls."""

    def use(self, use):
        arguments = "".join(f"<parameter={name}>{value}</parameter>\n" for name, value in use.arguments.items())
        self.say(f"One more step.\n<function={use.name}>\n{arguments}</function>")
        self.user(f"EXECUTION RESULT of [{use.name}]:\n{use.result}")

    def run(self, command, output):
        self.use(Use("execute_bash", {"command": command}, output))
