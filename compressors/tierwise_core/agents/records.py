"""A small record of each step, worked out once, so that planning needn't parse old messages again."""

import re
from collections import Counter
from typing import NamedTuple

from tierwise_core.agents import words
from tierwise_core.agents.actions import Action, action_of
from tierwise_core.agents.calls import exchanges
from tierwise_core.common.caches import BoundedCache
from tierwise_core.common.counting import MEDIA_TOKENS, rough_tokens
from tierwise_core.common.tool_roles import Vocabulary
from tierwise_core.common.transcript import Media, Opaque, Step, Text, Thinking, strings
from tierwise_core.conversation.history import History

_SCANNED_CHARS = 40_000
_FILE_NAME = re.compile(r"(?<![\w.-])[\w-]{1,80}(?:\.[\w-]{1,40}){0,3}\.[A-Za-z]\w{0,9}\b")


class Record(NamedTuple):
    actions: tuple[Action, ...]
    words: dict[words.Kind, int]  # tokens of each kind of text in the user's name
    said_tokens: int  # of the model's own prose
    thinking_tokens: int
    opaque_tokens: int
    states_a_rule: bool
    file_names: frozenset[str]  # that the user, a plan or a todo list mentions

    @property
    def typed_tokens(self) -> int:
        return self.words.get("typed", 0) + self.words.get("paste", 0) + self.words.get("plan", 0)

    @property
    def is_answer(self) -> bool:
        """Whether the model ends its turn here, and speaks to the user."""
        return self.said_tokens > 0 and not self.actions


_records: BoundedCache[object, Record] = BoundedCache(30_000)


def records_of(history: History, vocabulary: Vocabulary) -> dict[Step, Record]:
    """Returns the record of each step, in order."""
    contents = [message.content for message in history.info]
    records = {}
    for step in history.steps:
        key = history.api.name, vocabulary, *contents[step.start : step.end]
        records[step] = _records.get(key) or _records.put(key, _record(history, step, vocabulary))
    return records


def _record(history: History, step: Step, vocabulary: Vocabulary) -> Record:
    in_users_name: Counter[words.Kind] = Counter()
    said = thinking = opaque = 0
    orders = []
    for index in range(step.start, step.end):
        role = history.info[index].role
        for part in history.parts(index):
            if isinstance(part, Thinking):
                thinking += rough_tokens(part.text) + part.sealed_tokens
            elif isinstance(part, Opaque):
                opaque += rough_tokens(part.text)
            elif isinstance(part, Media) and role == "user":
                in_users_name["media"] += MEDIA_TOKENS
            elif isinstance(part, Text) and role == "assistant":
                said += rough_tokens(part.text)
            elif isinstance(part, Text) and role != "system":
                in_users_name[words.kind_of(part.text)] += rough_tokens(part.text)
                orders.append(part.text[:_SCANNED_CHARS])
    states_a_rule = any(map(words.states_a_rule, orders))

    actions = []
    for exchange in exchanges(history, step):
        actions.append(action_of(exchange, vocabulary))
        if actions[-1].role in ("plan", "todo", "task"):
            orders += strings(exchange.arguments)
    file_names = frozenset(_FILE_NAME.findall("\n".join(orders)))
    return Record(tuple(actions), dict(in_users_name), said, thinking, opaque, states_a_rule, file_names)
