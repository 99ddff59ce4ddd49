"""A small record of each step, worked out once, so that planning needn't parse old messages again."""

import re
from collections import Counter
from typing import NamedTuple

from tierwise_core.agents import words
from tierwise_core.agents.actions import Action, action_of
from tierwise_core.agents.calls import exchanges
from tierwise_core.common.counting import rough_tokens, tokens_beside_text
from tierwise_core.common.tool_roles import Vocabulary
from tierwise_core.common.transcript import Media, Opaque, Part, Role, Step, Text, Thinking, strings
from tierwise_core.common.working_set import WorkingSet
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
    sets_a_task: bool
    file_names: frozenset[str]  # that the user, a plan or a todo list mentions

    @property
    def typed_tokens(self) -> int:
        return sum(self.words.get(kind, 0) for kind in words.USERS_OWN)

    @property
    def is_answer(self) -> bool:
        """Whether the model ends its turn here, and speaks to the user."""
        return self.said_tokens > 0 and not self.actions


_records: WorkingSet[object, Record] = WorkingSet(8000, 64_000)


def records_of(history: History, vocabulary: Vocabulary) -> dict[Step, Record]:
    """Returns the record of each step, in order."""
    return {step: record_of(history, step, vocabulary) for step in history.steps}


def record_of(history: History, step: Step, vocabulary: Vocabulary) -> Record:
    contents = [message.content for message in history.info[step.start : step.end]]
    key = history.api.name, vocabulary, *contents
    return _records.get(key) or _records.put(key, _record(history, step, vocabulary))


def _record(history: History, step: Step, vocabulary: Vocabulary) -> Record:
    tally = _Tally()
    for index in range(step.start, step.end):
        role = history.info[index].role
        for part in history.parts(index):
            tally.add(part, role)

    orders = [text[:_SCANNED_CHARS] for text in tally.texts]
    states_a_rule = any(map(words.states_a_rule, orders))
    actions = []
    for exchange in exchanges(history, step):
        action = action_of(exchange, vocabulary)
        actions.append(action)
        if action.role in ("plan", "todo", "task"):
            orders += strings(exchange.arguments)
    file_names = _FILE_NAME.findall("\n".join(orders))
    return Record(
        actions=tuple(actions),
        words=dict(tally.in_users_name),
        said_tokens=tally.said,
        thinking_tokens=tally.thinking,
        opaque_tokens=tally.opaque,
        states_a_rule=states_a_rule,
        sets_a_task=tally.sets_a_task,
        file_names=frozenset(file_names),
    )


class _Tally:
    """Adds up the tokens of a step's parts, but for its calls and results."""

    def __init__(self) -> None:
        self.said = 0
        self.thinking = 0
        self.opaque = 0
        self.in_users_name: Counter[words.Kind] = Counter()
        self.texts: list[str] = []  # in the user's name
        self.sets_a_task = False

    def add(self, part: Part, role: Role) -> None:
        if isinstance(part, Thinking):
            self.thinking += rough_tokens(part.text) + part.sealed_tokens
        elif isinstance(part, Opaque):
            self.opaque += rough_tokens(part.text) + tokens_beside_text(part)
        elif isinstance(part, Media) and role == "user":
            self.in_users_name["media"] += rough_tokens(part.text) + tokens_beside_text(part)
        elif isinstance(part, Text) and role == "assistant":
            self.said += rough_tokens(part.text)
        elif isinstance(part, Text) and role != "system":
            self._add_words(part.text)

    def _add_words(self, text: str) -> None:
        kind = words.kind_of(text)
        self.in_users_name[kind] += rough_tokens(text)
        self.texts.append(text)
        if kind in words.USERS_OWN and words.sets_a_task(text):
            self.sets_a_task = True
