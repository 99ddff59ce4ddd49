"""Small logs, written as the clients write theirs."""

import json
from datetime import UTC, datetime

from tests.support import prose
from tierwise.commands.replay import sources

OPENING = "Find out why the totals are wrong."


def recordings(path):
    return sources.read(sources.Source(path, 0))[0]


def texts(trace):
    def text(content):
        return content if isinstance(content, str) else "+".join(text(b.get("text") or b["type"]) for b in content)

    return [text(entry["content"]) for entry in trace.entries]


class Log:
    def __init__(self):
        self.records, self.now, self.steps = [], 1_800_000_000, 0

    def write(self, **fields):
        self.now += 1
        self.records.append({"timestamp": datetime.fromtimestamp(self.now, UTC).isoformat(), **fields})

    def work(self, steps, tokens=500, pause=0):
        for _ in range(steps):
            self.steps += 1
            self.now += pause
            self.step({"path": f"src/module_{self.steps}.py"}, prose(f"file {self.steps}", tokens))
        return self

    def save(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in self.records), "utf-8")
        return path


class ClaudeCode(Log):
    """Set `last` to an earlier record's uuid to rewind."""

    def __init__(self, opening=OPENING, model="claude-sonnet-4-6"):
        super().__init__()
        self.last, self.model, self.is_sidechain, self.usage = None, model, False, {}
        self.write(type="file-history-snapshot", snapshot={})
        self.say(opening)

    def record(self, kind, **fields):
        uuid = f"uuid-{len(self.records)}"
        self.write(type=kind, uuid=uuid, parentUuid=self.last, isSidechain=self.is_sidechain, **fields)
        self.last = uuid
        return uuid

    def say(self, content, **fields):
        return self.record("user", message={"role": "user", "content": content}, **fields)

    def answer(self, *blocks):
        """A record for each block."""
        about = {"id": f"msg_{len(self.records)}", "role": "assistant", "model": self.model, "usage": self.usage}
        blocks = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
        return [self.record("assistant", message=about | {"content": [block]}) for block in blocks]

    def step(self, arguments, output):
        name = f"toolu_{len(self.records)}"
        self.answer(prose(self.steps, 20), use(name, **arguments))
        self.say([result(name, output)])


def use(call, **arguments):
    return {"type": "tool_use", "id": call, "name": "Read", "input": arguments}


def result(call, text):
    return {"type": "tool_result", "tool_use_id": call, "content": text}


class Codex(Log):
    def __init__(self, opening=OPENING, **header):
        super().__init__()
        self.write(type="session_meta", payload={"base_instructions": {"text": "You are a careful engineer."}} | header)
        self.write(type="turn_context", payload={"model": "gpt-5.4"})
        self.say(opening)

    def item(self, kind, **fields):
        self.write(type="response_item", payload={"type": kind, **fields})

    def event(self, kind, **fields):
        self.write(type="event_msg", payload={"type": kind, **fields})

    def count(self, prompt, cached, output=40, **fields):
        usage = {"input_tokens": prompt, "cached_input_tokens": cached, "output_tokens": output}
        self.event("token_count", info={"last_token_usage": usage}, **fields)

    def say(self, text):
        self.item("message", role="user", content=[{"type": "input_text", "text": text}])

    def answer(self, text):
        self.item("message", role="assistant", content=[{"type": "output_text", "text": text}])

    def step(self, arguments, output):
        call = f"call_{len(self.records)}"
        self.answer(prose(self.steps, 20))
        self.item("function_call", name="read", call_id=call, arguments=json.dumps(arguments))
        self.item("function_call_output", call_id=call, output=output)


class Pi(Log):
    """Set `last` to an earlier entry's id to go back to it."""

    def __init__(self, opening=OPENING, model="claude-sonnet-4-6"):
        super().__init__()
        self.last, self.model, self.usage = None, model, None
        self.write(type="session", version=3, id="one", cwd="/srv/ledger")
        self.say(opening)

    def entry(self, kind, **fields):
        self.write(type=kind, id=f"e{len(self.records)}", parentId=self.last, **fields)
        self.last = self.records[-1]["id"]
        return self.last

    def say(self, text):
        return self.entry("message", message={"role": "user", "content": text})

    def answer(self, text, *calls, **fields):
        content = [{"type": "text", "text": text}, *calls]
        message = {"role": "assistant", "content": content, "model": self.model, "usage": self.usage}
        return self.entry("message", message=message | fields)

    def step(self, arguments, output):
        call = f"call_{len(self.records)}"
        self.answer(prose(self.steps, 20), {"type": "toolCall", "id": call, "name": "read", "arguments": arguments})
        content = [{"type": "text", "text": output}]
        self.entry("message", message={"role": "toolResult", "toolCallId": call, "content": content})
