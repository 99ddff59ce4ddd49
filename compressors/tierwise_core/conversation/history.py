"""A body read into facts about each message. Work beyond hashing follows the new messages, not the history."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from hashlib import sha256
from itertools import accumulate, takewhile
from operator import eq
from typing import NamedTuple

from tierwise_core.apis.api import Api
from tierwise_core.apis.body import Body
from tierwise_core.apis.requests import Items, kind_of, same_content
from tierwise_core.common import transcript
from tierwise_core.common.caches import BoundedCache
from tierwise_core.common.counting import tokens_of
from tierwise_core.common.exact_json import Bytes, dumps, loads
from tierwise_core.common.transcript import (
    Call,
    Command,
    Count,
    MessageInfo,
    Opaque,
    Part,
    Result,
    Step,
    Text,
    Thinking,
)

ID_BYTES = 16
_LOOK_BACK = 8  # messages, among which the newest answer nearly always is
_OPENING_MESSAGES = 4  # that tell most conversations apart
_LATEST_BYTES = 24_000_000
_MOST_TOOLS = 120  # OpenAI takes 128
_LONG_RESULT = 1200  # characters

_ACTION = re.compile(r"(```|</[\w:-]+>|^Action( Input)?:.*)\s*\Z", re.MULTILINE)
_OUTPUT = re.compile(r"\s*([<\[{]|(observation|output|result|stdout|exit ?code|tool|execution)\b[\w ]{0,20}[:=])", re.I)
_ATTRIBUTION = "x-anthropic-billing-header"  # the provider strips this block, so it is no part of the cached prefix


def digest(*pieces: bytes) -> bytes:
    return sha256(b"".join(pieces)).digest()[:ID_BYTES]


class Preamble(NamedTuple):
    """All that stands before the history: system text, tools, and the settings that the cache depends on."""

    identity: bytes
    tokens: int
    markers: tuple[str, ...]
    tool_names: frozenset[str]


class History:
    def __init__(self, body: Body, preamble: Preamble, info: list[MessageInfo], count: Count) -> None:
        self.body, self.preamble, self.info, self.count = body, preamble, info, count
        self.api, self.messages = body.api, body.messages
        self._parts: dict[int, list[Part]] = {}
        self._totals = [0, *accumulate([message.tokens for message in info])]

    def __len__(self) -> int:
        return len(self.info)

    def tokens(self, start: int = 0, end: int | None = None) -> int:
        return self._totals[len(self) if end is None else end] - self._totals[start]

    def items(self, index: int) -> Items:
        """A copy of a message that may be edited, without its cache markers."""
        items = self.api.items(self.messages[index])
        self.api.unmark(items)
        return items

    def parts(self, index: int) -> list[Part]:
        if (parts := self._parts.get(index)) is None:
            parts = [] if index in self.hidden else list(self.api.parts(self.items(index)))
            if transcript.is_observation(self.info, index):
                parts = [Result(part.at, part.text, "") if isinstance(part, Text) else part for part in parts]
            self._parts[index] = parts
        return parts

    def chain(self, root: bytes) -> list[bytes]:
        """For each message, a hash of it and all before it."""
        return [root := sha256(root + message.identity).digest()[:ID_BYTES] for message in self.info]

    @cached_property
    def command(self) -> Command | None:
        """What the newest message asks of us."""
        last = len(self) - 1
        return transcript.command_in(list(self.api.parts(self.items(last)))) if last in self.hidden else None

    @cached_property
    def hidden(self) -> set[int]:
        """Commands and our replies. One that a model has answered was never ours."""
        hidden: set[int] = set()
        for index in [index for index, info in enumerate(self.info) if info.is_command]:
            following = self.info[index + 1] if index + 1 < len(self) else None
            if following and following.is_reply:
                hidden |= {index, index + 1}
            elif following is None or following.role == "user":
                hidden.add(index)
        return hidden

    def lasts(self, step: Step) -> bool:
        """Whether a step must keep its shape at every tier."""
        return any(info.never_dropped or info.role == "system" for info in self.info[step.start : step.end])

    @cached_property
    def takes_tools(self) -> bool:
        """Whether we may add tools: the app has some, and there will be one answer, which passes through us."""
        value = self.body.value
        return 0 < len(self.preamble.tool_names) <= _MOST_TOOLS and value("n") in (None, 1) and not value("background")

    @cached_property
    def compaction_start(self) -> int:
        """Where the provider's last compaction stands. What is before it is neither counted nor touched."""
        return max([index for index, message in enumerate(self.info) if message.compaction], default=0)

    @cached_property
    def steps(self) -> list[Step]:
        return list(self._steps(self.compaction_start))

    def _steps(self, start: int) -> Iterator[Step]:
        return (step for step in transcript.steps(self.info, start, len(self)) if step.start not in self.hidden)

    @cached_property
    def opening_end(self) -> int:
        """The end of the user's opening request, which some clients send as several messages."""
        steps = self._steps(self.compaction_start)
        if self.compaction_start or (self.info and self.info[0].compaction):
            return next(steps).end
        asked = False
        for step in steps:
            if asked and step.role == "assistant":
                return step.start
            asked |= step.role == "user"
        return len(self) if asked else 0

    @cached_property
    def newest_start(self) -> int:
        """The start of what the model has yet to read, with the calls that it answers."""
        recent = transcript.last_break(self.info, self.compaction_start, len(self) - _LOOK_BACK)
        last = _last_answer(self._steps(recent)) or _last_answer(self.steps)
        if last is None:
            return self.opening_end
        is_over = last.end - last.start == 1 and last.end < len(self) and not self.info[last.start].opens
        return max(self.opening_end, last.end if is_over else last.start)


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
        identity = digest(dumps(api.canonical_form(items), sort=True))
        thinking = [part for part in parts if isinstance(part, Thinking)]
        result = max((part.text for part in parts if isinstance(part, Result)), key=len, default="")
        return MessageInfo(
            identity=identity,
            content=digest(identity, dumps([part[1:] for part in thinking])) if thinking else identity,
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
        return Preamble(digest(dumps(fields, sort=True)), tokens, tuple(markers), frozenset(map(tool_name, tools)))


def _shared_start(earlier: _Read | None, body: Body) -> list[MessageInfo]:
    """The facts of the messages that a body starts with too. Comparing bytes is far quicker than hashing them."""
    if earlier is None:
        return []
    return earlier.info[: sum(takewhile(bool, map(eq, earlier.messages, body.messages)))]


def _last_answer(steps: Iterable[Step]) -> Step | None:
    return next((step for step in reversed(list(steps)) if step.role == "assistant"), None)


def preamble_json(body: Body) -> bytes:
    fields = {name: body.fields[name] for name in body.api.prefix_fields if name in body.fields}
    return dumps({**fields, "head": body.head})


def system_text(history: History) -> str:
    """All that the app, and not the user, has told the model."""
    later = (
        part.text for index, info in enumerate(history.info) if info.role == "system" for part in history.parts(index)
    )
    return "\n".join([*transcript.strings(loads(preamble_json(history.body))), *later])


def tool_name(tool: object) -> str:
    if not isinstance(tool, dict):
        return ""
    inner = tool.get("function") or tool.get("custom") or tool
    return str(inner.get("name") or kind_of(tool)) if isinstance(inner, dict) else ""
