"""Conversations as Chat Completions requests, of any length, and each time with text that no cache has seen."""

import itertools
import secrets
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tierwise.commands.replay import traces
from tierwise.commands.replay.skips import LogError, Reason
from tierwise.common.catalog import token_counter
from tierwise_core.common.exact_json import dumps
from tierwise_core.common.transcript import Call, Result, Text, Thinking, strings

MODEL = "gpt-5.4"
_SALT = "<<salt>>"


class Turn(NamedTuple):
    added: list[dict]  # by the client
    answer: dict


class Talk:
    def __init__(self, messages: list[dict]) -> None:
        self.turns, added = [], []
        for message in messages:
            if message["role"] == "assistant":
                self.turns.append(Turn(added, message))
                added = []
            else:
                added.append(message)
        names = {call["function"]["name"] for turn in self.turns for call in turn.answer.get("tool_calls", ())}
        tools = [{"type": "function", "function": {"name": n, "parameters": {"type": "object"}}} for n in sorted(names)]
        self._fields = {"model": MODEL} | ({"tools": tools} if tools else {})
        count = token_counter()
        self._tokens = [sum(count(text) for m in (*added, answer) for text in texts(m)) for added, answer in self.turns]
        self._salted = [([_salted(message) for message in added], _salted(answer)) for added, answer in self.turns]

    def recorded(self) -> Iterator[bytes]:
        """The request before each answer."""
        history: list[bytes] = []
        for added, answer in self.turns:
            history += map(dumps, added)
            yield self._body(history)
            history.append(dumps(answer))

    def requests(self, tokens: int, count: int, stream: bool = False) -> list[bytes]:
        """Successive requests of a new conversation, from this size on. One that is too short starts over."""
        history, bodies, size = [], [], 0
        while True:
            salt = secrets.token_hex(4).encode()
            for (added, answer), turn_tokens in zip(self._salted, self._tokens, strict=True):
                history += (message.replace(_SALT.encode(), salt) for message in added)
                if size >= tokens:
                    bodies.append(self._body(history, stream))
                    if len(bodies) == count:
                        return bodies
                history.append(answer.replace(_SALT.encode(), salt))
                size += turn_tokens or 1
            history += (_salted(result).replace(_SALT.encode(), salt) for result in _results_for(self.turns[-1].answer))

    def _body(self, history: list[bytes], stream: bool = False) -> bytes:
        fields = dumps(self._fields | ({"stream": True} if stream else {}))
        return b'%b,"messages":[%b]}' % (fields[:-1], b",".join(history))


def texts(message: dict) -> list[str]:
    arguments = [call["function"]["arguments"] for call in message.get("tool_calls", ())]
    return list(strings([message["content"], message.get("reasoning_content"), arguments]))


def load(path: Path) -> Talk:
    """A trace of any API, less media, encrypted reasoning, the provider's own tools and top-level system text."""
    trace, messages = traces.load(path), []
    for entry in trace.entries:
        role = trace.api.role([entry])
        for part in trace.api.parts([entry]):
            if isinstance(part, Result):
                messages.append({"role": "tool", "tool_call_id": part.call_id, "content": part.text})
            elif isinstance(part, Text) and role != "assistant":
                messages.append({"role": "system" if role == "system" else "user", "content": part.text})
            elif isinstance(part, Text | Thinking | Call) and messages and (part.text or isinstance(part, Call)):
                if messages[-1]["role"] != "assistant":
                    messages.append({"role": "assistant", "content": ""})
                _extend(messages[-1], part)
    talk = Talk(_one_result_each(messages))
    if not talk.turns:
        raise LogError(path, Reason.NO_REQUEST)
    return talk


def generated() -> Talk:
    """For want of a trace: an agent that reads Python's standard library, a page at a time."""
    messages = []
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[:80]:
        source = path.read_text(errors="replace")
        messages.append({"role": "user", "content": f"Review {path.name}."})
        for start in range(0, len(source), 3000):
            arguments = dumps({"path": path.name, "offset": start}).decode()
            call = _call(f"call_{len(messages)}", "read", arguments)
            messages.append({"role": "assistant", "content": "Reading on.", "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": source[start : start + 3000]})
        messages.append({"role": "assistant", "content": f"I found nothing wrong in {path.name}."})
    return Talk(messages)


def _call(call_id: str, name: str, arguments: str) -> dict:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _extend(answer: dict, part: Text | Thinking | Call) -> None:
    if isinstance(part, Call):
        arguments = dumps({"input": part.text}).decode() if part.free_text else part.text
        answer.setdefault("tool_calls", []).append(_call(part.id, part.name, arguments))
    else:
        field = "content" if isinstance(part, Text) else "reasoning_content"
        answer[field] = answer.get(field, "") + part.text


def _one_result_each(messages: list[dict]) -> list[dict]:
    """Other APIs give a result as several blocks."""
    runs = (list(run) for _, run in itertools.groupby(messages, lambda m: m.get("tool_call_id") or id(m)))
    return [run[0] | {"content": "\n".join(message["content"] for message in run)} for run in runs]


def _results_for(answer: dict) -> list[dict]:
    return [{"role": "tool", "tool_call_id": call["id"], "content": "ok"} for call in answer.get("tool_calls", ())]


def _salted(message: dict) -> bytes:
    changes = {"content": f"{message['content']} {_SALT}"}
    if "tool_call_id" in message:
        changes["tool_call_id"] = message["tool_call_id"] + _SALT
    if "tool_calls" in message:
        changes["tool_calls"] = [call | {"id": call["id"] + _SALT} for call in message["tool_calls"]]
    return dumps(message | changes)
