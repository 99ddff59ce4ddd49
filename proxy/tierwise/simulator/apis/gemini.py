"""Gemini's generateContent. Models before Gemini 3 give their calls no ids."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from tierwise.simulator.apis.base import Turn, pieces
from tierwise.simulator.prompt import Json, Prompt, count_tokens
from tierwise.simulator.signatures import decoded, gemini_signature

_SNAKE = re.compile(r"_([a-z])")
_CACHED_TEXT = "cached " * 4000  # stands for whatever an explicit cache holds


class Content(NamedTuple):
    """One speaker's turn, in camel case. A run of the model's contents is one."""

    role: str
    parts: list[Json]

    def all_of(self, kind: str) -> list[Json]:
        return [part[kind] for part in self.parts if kind in part]


class Gemini:
    name = "gemini"

    def read(self, body: Json) -> Prompt:
        body = camel(body)
        prompt = Prompt(body)
        if body.get("cachedContent"):
            prompt.add("cache", [{"name": body["cachedContent"], "text": _CACHED_TEXT}])
        for tool in map(camel, listed(body.get("tools"))):
            prompt.add("tools", listed(tool.get("functionDeclarations")) or [tool])
        system = body.get("systemInstruction") or {}
        prompt.add("system", _blocks([camel(part) for part in listed(system.get("parts"))]))
        for content in contents_of(body):
            prompt.add(content.role, _blocks(content.parts))
        return prompt

    def whole(self, turn: Turn) -> Json:
        answer = turn.answer
        parts: list[Json] = [{"text": answer.thinking, "thought": True}] if answer.thinking else []
        if answer.text or not answer.calls:
            parts.append({"text": answer.text} | _text_signature(turn))
        return _response(turn, parts + _calls(turn), is_last=True)

    def stream(self, turn: Turn) -> Iterator[bytes]:
        return (b"data: %b\r\n\r\n" % json.dumps(chunk).encode() for chunk in self.chunks(turn))

    def chunks(self, turn: Turn) -> Iterator[Json]:
        """Calls come whole. The last chunk has an empty text, which bears the signature if no call does."""
        answer = turn.answer
        parts: list[Json] = [{"text": piece, "thought": True} for piece in pieces(answer.thinking)]
        parts += [{"text": piece} for piece in pieces(answer.text)]
        for part in parts + _calls(turn):
            yield _response(turn, [part], is_last=False)
        yield _response(turn, [{"text": ""} | _text_signature(turn)], is_last=True)

    def error(self, message: str) -> Json:
        return {"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}

    def overflow(self, tokens: int, window: int) -> Json:
        return self.error(f"The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window}).")


def camel(fields: Json) -> Json:
    """Google's JSON takes either spelling of a field, and a null for one that is not set."""
    spelled = {_SNAKE.sub(lambda found: found[1].upper(), name): value for name, value in fields.items()}
    if len(spelled) < len(fields):
        raise ValueError("a field is given in both spellings")
    return {name: value for name, value in spelled.items() if value is not None}


def listed(value: Any) -> list[Json]:
    """It also takes one object where it expects an array."""
    return [value] if isinstance(value, dict) else list(value or [])


def contents_of(body: Json) -> list[Content]:
    contents: list[Content] = []
    for content in listed(body["contents"]):
        role = content.get("role") or "user"
        parts = [camel(part) for part in listed(content.get("parts"))]
        if contents and role == contents[-1].role == "model":
            contents[-1].parts.extend(parts)
        else:
            contents.append(Content(role, parts))
    return contents


def is_older(body: Json) -> bool:
    return str(body.get("model")).startswith(("gemini-1", "gemini-2"))


def _blocks(parts: list[Json]) -> list[Json]:
    """Returns parts as the model reads them, which doesn't depend on how a text was cut."""
    blocks: list[Json] = []
    for part in parts:
        block = _block(part)
        if block["type"] in ("text", "thought") and blocks and blocks[-1]["type"] == block["type"]:
            blocks[-1]["text"] += block["text"]
        else:
            blocks.append(block)
        if "thoughtSignature" in part:
            blocks[-1]["signature"] = decoded(part["thoughtSignature"]).hex()[-16:]
    return blocks


def _block(part: Json) -> Json:
    if "text" in part:
        return {"type": "thought" if part.get("thought") else "text", "text": part["text"]}
    if "functionCall" in part:
        call = part["functionCall"]
        return {"type": "call", "name": call["name"], "input": call.get("args")}
    if "functionResponse" in part:
        result = part["functionResponse"]
        media = [_block(camel(inner)) for inner in listed(result.get("parts"))]
        return {"type": "result", "name": result["name"], "output": result["response"], "media": media}
    if "inlineData" in part or "fileData" in part:
        return {"type": "file", "source": camel(part.get("inlineData") or part["fileData"])}
    return {"type": "other", "part": part}


def _signature(turn: Turn) -> Json:
    return {"thoughtSignature": gemini_signature(turn.number, place=len(contents_of(turn.body)))}


def _text_signature(turn: Turn) -> Json:
    return {} if turn.answer.calls else _signature(turn)


def _calls(turn: Turn) -> list[Json]:
    parts: list[Json] = []
    for index, call in enumerate(turn.answer.calls):
        named = {} if is_older(turn.body) else {"id": f"call_{turn.number}_{index}"}
        parts.append({"functionCall": {"name": call.name, "args": dict(call.arguments)} | named})
    if parts:
        parts[0] |= _signature(turn)
    return parts


def _response(turn: Turn, parts: list[Json], is_last: bool) -> Json:
    """Every chunk repeats the prompt's size, and only the last has the other counts."""
    usage = turn.usage
    candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
    counts = {"promptTokenCount": usage.prompt, "totalTokenCount": usage.prompt}
    if is_last:
        thoughts = min(usage.output, count_tokens(turn.answer.thinking))
        candidate["finishReason"] = "STOP"
        counts["totalTokenCount"] += usage.output
        counts["candidatesTokenCount"] = usage.output - thoughts
        counts["thoughtsTokenCount"] = thoughts
        counts["cachedContentTokenCount"] = usage.cached
    return {
        "candidates": [candidate],
        "usageMetadata": {name: count for name, count in counts.items() if count},
        "modelVersion": turn.body.get("model"),
        "responseId": f"response-{turn.number}",
    }
