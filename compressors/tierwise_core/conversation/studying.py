"""Works out what planning needs to know of one message, or of a preamble. This is the slow part of reading."""

import re
from collections.abc import Sequence
from typing import Any

from tierwise_core.apis.api import Api
from tierwise_core.apis.canonical import same_content
from tierwise_core.common import format1, transcript
from tierwise_core.common.counting import file_tokens, tokens_of
from tierwise_core.common.exact_json import Bytes, dumps, loads
from tierwise_core.common.media import split_files
from tierwise_core.common.transcript import Call, Count, MessageInfo, Opaque, Text, Thinking
from tierwise_core.conversation import personas
from tierwise_core.conversation.history import Preamble

# How an agent without tool calls ends a command, and how the output that comes back starts.
_ACTION = re.compile(r"(```|</[\w:-]+>|^Action( Input)?:.*)\s*\Z", re.MULTILINE)
_ACTION_CHARS = 300
_OUTPUT = re.compile(
    r"\s*([<\[{]|(observation|output|result|stdout|exit ?code|tool|execution)\b[\w ]{0,20}[:=]"
    r"|execution result of \[|the last command <command>)",
    re.IGNORECASE,
)
# What clients put before the user's own words, or a link that the user starts with.
_BEFORE_USERS_WORDS = re.compile(
    r"\s*(<(system-reminder|environment_context|skill|task|user_query|turn_aborted|subagent_notification)\b"
    r"|<(ide_|command-|local-command-|bash-input)|\[(Image|Pasted|Request interrupted)|\[[^\]\n]*\]\()"
)
_JSON_START = re.compile(r'\s*(\{|\[\s*[{\["])')
_OUTPUT_CHARS = 200

_ATTRIBUTION = "x-anthropic-billing-header"  # the provider strips this block, so it is no part of the cached prefix
_ATTRIBUTION_CHARS = 40


def study_message(api: Api, raw: Bytes, count: Count, tokens: int | None = None) -> MessageInfo:
    """Works out what is known of a message. Its tokens are counted, unless they are given."""
    items = api.items(raw)
    role = api.role(items)
    markers = api.unmark(items)
    parts = list(api.parts(items))
    if tokens is None:
        tokens = tokens_of(parts, count)
    ties = api.ties(items)
    identity = format1.message_identity(api.canonical_form(items))

    texts: list[str] = []
    thinking: list[tuple[str, int]] = []
    opaque: list[Opaque] = []
    has_calls = False
    for part in parts:
        if isinstance(part, Text):
            texts.append(part.text)
        elif isinstance(part, Thinking):
            thinking.append((part.text, part.sealed_tokens))
        elif isinstance(part, Opaque):
            opaque.append(part)
        elif isinstance(part, Call):
            has_calls = True
    is_user = role == "user"
    is_plain_answer = role == "assistant" and not has_calls

    return MessageInfo(
        identity=identity,
        content=format1.message_content(identity, thinking),
        role=role,
        tokens=tokens,
        blocks=max(1, len(parts)),
        markers=tuple(markers),
        thinks=bool(thinking),
        never_dropped=any(part.never_dropped for part in opaque),
        acts_in_text=is_plain_answer and _ends_in_action(texts),
        looks_like_output=is_user and _starts_like_output(texts),
        compaction=any(part.kind == "compaction" for part in opaque),
        opens=tuple(call for call in ties.opens if call not in ties.closes),
        closes=ties.closes,
        needs_reasoning_item=ties.needs_reasoning_item,
        refers=ties.refers,
        is_command=is_user and transcript.command_in(parts) is not None,
        is_reply=is_plain_answer and "".join(texts).startswith(transcript.REPLY_PREFIX),
        sources=tuple(api.citations.sources(items)) if api.citations else (),
    )


def _ends_in_action(texts: Sequence[str]) -> bool:
    if not texts:
        return False
    ending = texts[-1][-_ACTION_CHARS:]
    return _ACTION.search(ending) is not None


def _starts_like_output(texts: Sequence[str]) -> bool:
    if not texts:
        return False
    opening = texts[0][:_OUTPUT_CHARS]
    if _BEFORE_USERS_WORDS.match(opening):
        return False
    if _JSON_START.match(opening):  # with words after it, it is data that the user asks about
        return texts[-1].rstrip().endswith(("}", "]"))
    return _OUTPUT.match(opening) is not None


def study_preamble(api: Api, raw: bytes, count: Count) -> Preamble:
    """Works out a preamble from the JSON that `preamble_json` packs."""
    fields = loads(raw)
    head = fields["head"]
    tools = api.tools_in(fields)
    markers = api.unmark(tools)
    markers += api.unmark(fields.get("system"))
    markers += api.unmark(head)

    system = [block for block in same_content(fields.get("system")) if not is_attribution(block)]
    fields["system"] = system
    fields["head"] = [api.canonical_form([item]) for item in head]
    identity = format1.preamble_identity(fields)
    prefix = identity
    if api.hides_deferred_tools and any(map(_is_deferred, tools)):
        # Claude Code declares a deferred tool only when the model has found it, and the cache outlives that.
        prefix = format1.preamble_identity(fields | {"tools": _loaded(tools)})

    prose = [fields.get(name) for name in api.system_fields]
    text_key = personas.text_key(transcript.strings([prose, fields["head"]]))
    for item in head:
        prose.append(item.get("content"))
        if api.declares_tools(item):
            tools = tools + api.tools_in(item)
    prose, files = split_files(prose)
    tokens = count("\n".join(transcript.strings(prose))) + sum(map(file_tokens, files))
    if tools:
        tokens += count(dumps(_loaded(tools)).decode())
    return Preamble(identity, tokens, tuple(markers), api.tool_names(tools), prefix, text_key)


def is_attribution(block: object) -> bool:
    return _ATTRIBUTION in str(block)[:_ATTRIBUTION_CHARS]


def _loaded(tools: list[Any]) -> list[Any]:
    return [tool for tool in tools if not _is_deferred(tool)]


def _is_deferred(tool: object) -> bool:
    """Says whether a tool's definition stays out of the prompt until the model searches for it."""
    return isinstance(tool, dict) and bool(tool.get("defer_loading"))
