"""Reads a body into a History. Work beyond hashing follows the new messages, not the history."""

import re
from hashlib import sha256
from itertools import takewhile
from operator import eq
from typing import NamedTuple

from tierwise_core.apis.api import Api
from tierwise_core.apis.body import Body
from tierwise_core.apis.requests import kind_of, same_content
from tierwise_core.common import format1, transcript
from tierwise_core.common.caches import BoundedCache
from tierwise_core.common.counting import tokens_of
from tierwise_core.common.exact_json import Bytes, dumps, loads
from tierwise_core.common.transcript import (
    Call,
    Count,
    MessageInfo,
    Opaque,
    Result,
    Text,
    Thinking,
)
from tierwise_core.conversation.history import History, Preamble, digest, preamble_json

_OPENING_MESSAGES = 4  # that tell most conversations apart
_LATEST_BYTES = 24_000_000
_LONG_RESULT = 1200  # characters
_ACTION = re.compile(r"(```|</[\w:-]+>|^Action( Input)?:.*)\s*\Z", re.MULTILINE)
_OUTPUT = re.compile(r"\s*([<\[{]|(observation|output|result|stdout|exit ?code|tool|execution)\b[\w ]{0,20}[:=])", re.I)
_ATTRIBUTION = "x-anthropic-billing-header"  # the provider strips this block, so it is no part of the cached prefix


class _Read(NamedTuple):
    messages: list[Bytes]
    info: list[MessageInfo]


class Reader:
    """Reads bodies, and remembers the facts about messages that it has seen."""

    def __init__(self, count: Count, capacity: int = 40_000) -> None:
        self.count = count
        self._facts: dict[str, BoundedCache[bytes, MessageInfo]] = {}
        self._preambles: BoundedCache[bytes, Preamble] = BoundedCache(2000)
        self._latest: BoundedCache[bytes, _Read] = BoundedCache(_LATEST_BYTES)
        self._capacity = capacity

    def read(self, body: Body) -> History:
        history = self.read_if_quick(body, new_bytes=len(body.raw) * 2 + 100)
        assert history is not None
        return history

    def read_if_quick(self, body: Body, new_bytes: int) -> History | None:
        """None if more than `new_bytes` of messages have not been seen before."""
        memo = self._facts.setdefault(body.api.name, BoundedCache(self._capacity))
        opening = digest(body.api.name.encode(), *body.messages[:_OPENING_MESSAGES])
        info = _shared_start(self._latest.get(opening), body)
        rest = body.messages[len(info) :]
        keys = [sha256(raw).digest() for raw in rest]
        known = list(map(memo.get, keys))
        if sum([len(raw) for raw, found in zip(rest, known, strict=True) if found is None]) > new_bytes:
            return None
        info += [
            found or memo.put(key, self._study(body.api, raw))
            for key, raw, found in zip(keys, rest, known, strict=True)
        ]
        self._latest.put(opening, _Read(body.messages, info), len(body.raw) + 200 * len(info))
        return History(body, self._preamble(body), info, self.count)

    def info(self, api: Api, raw: Bytes) -> MessageInfo:
        memo, key = self._facts.setdefault(api.name, BoundedCache(self._capacity)), sha256(raw).digest()
        return memo.get(key) or memo.put(key, self._study(api, raw))

    def _study(self, api: Api, raw: Bytes) -> MessageInfo:
        items = api.items(raw)
        role, markers = api.role(items), api.unmark(items)
        parts = list(api.parts(items))
        texts = [part.text for part in parts if isinstance(part, Text)]
        unknown = [part for part in parts if isinstance(part, Opaque)]
        calls = any(isinstance(part, Call) for part in parts)
        ties = api.ties(items)
        identity = format1.message_identity(api.canonical_form(items))
        thinking = [part for part in parts if isinstance(part, Thinking)]
        result = max((part.text for part in parts if isinstance(part, Result)), key=len, default="")
        return MessageInfo(
            identity=identity,
            content=format1.message_content(identity, [(part.text, part.sealed_tokens) for part in thinking]),
            role=role,
            tokens=tokens_of(parts, self.count),
            blocks=max(1, len(parts)),
            markers=tuple(markers),
            thinks=bool(thinking),
            never_dropped=any(part.never_dropped for part in unknown),
            acts_in_text=role == "assistant" and not calls and any(_ACTION.search(text[-300:]) for text in texts[-1:]),
            looks_like_output=role == "user" and any(_OUTPUT.match(text[:200]) for text in texts[:1]),
            compaction=any(part.kind == "compaction" for part in unknown),
            opens=tuple(call for call in ties.opens if call not in ties.closes),
            closes=ties.closes,
            needs_reasoning_item=ties.needs_reasoning_item,
            refers=ties.refers,
            result=digest(result.encode(errors="replace")) if len(result) > _LONG_RESULT else b"",
            is_command=role == "user" and transcript.command_in(parts) is not None,
            is_reply=role == "assistant" and not calls and "".join(texts).startswith(transcript.REPLY_PREFIX),
        )

    def _preamble(self, body: Body) -> Preamble:
        raw = preamble_json(body)
        key = sha256(raw).digest()
        return self._preambles.get(key) or self._preambles.put(key, self._study_preamble(body.api, raw))

    def _study_preamble(self, api: Api, raw: bytes) -> Preamble:
        fields = loads(raw)
        head, tools = fields["head"], fields.get("tools") if isinstance(fields.get("tools"), list) else []
        markers = api.unmark(tools) + api.unmark(fields.get("system")) + api.unmark(head)
        fields["system"] = [text for text in same_content(fields.get("system")) if _ATTRIBUTION not in str(text)[:40]]
        fields["head"] = [api.canonical_form([item]) for item in head]
        for item in head:
            if kind_of(item) == "additional_tools" and isinstance(item.get("tools"), list):
                tools = [*tools, *item["tools"]]
        loaded = [tool for tool in tools if not (isinstance(tool, dict) and tool.get("defer_loading"))]
        prose = [fields["system"], fields.get("instructions"), [item.get("content") for item in head]]
        tokens = self.count("\n".join(transcript.strings(prose))) + (self.count(dumps(loaded).decode()) if tools else 0)
        return Preamble(format1.preamble_identity(fields), tokens, tuple(markers), frozenset(map(tool_name, tools)))


def _shared_start(earlier: _Read | None, body: Body) -> list[MessageInfo]:
    """The facts of the messages that a body starts with too. Comparing bytes is far quicker than hashing them."""
    if earlier is None:
        return []
    return earlier.info[: sum(takewhile(bool, map(eq, earlier.messages, body.messages)))]


def tool_name(tool: object) -> str:
    if not isinstance(tool, dict):
        return ""
    inner = tool.get("function") or tool.get("custom") or tool
    return str(inner.get("name") or kind_of(tool)) if isinstance(inner, dict) else ""
