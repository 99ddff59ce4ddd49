"""The answers that a client sends back, by which the requests that got them can be found."""

from tierwise.archive.tables.tree import Branch
from tierwise_core.common import format2
from tierwise_core.common.exact_json import Bytes
from tierwise_core.common.transcript import MessageInfo
from tierwise_core.conversation.history import History
from tierwise_core.steering import rounds

TELLING_TOKENS = 16  # a shorter text may well stand in another conversation too
_ANSWERS_TRIED = 4  # the last answer is not always the newest, since some clients put made-up turns behind it
_RANDOM_ID_CHARS = 16  # some servers merely number their calls

Echoes = dict[bytes, int]  # indexes in a history by their answers' keys, the newest first


def answer_key(branch: Branch, raw: Bytes, info: MessageInfo) -> bytes:
    """Returns what an answer and its echo are both known by. Calls count whole, since some servers reuse their ids."""
    api = branch.history.api
    items = api.items(raw)
    likeness = info.identity if api.calls(items) else rounds.key(api, items)
    return format2.answer_key(branch.root, likeness)


def key_at(branch: Branch, index: int) -> bytes:
    return answer_key(branch, branch.history.messages[index], branch.history.info[index])


def last_few(branch: Branch, start: int) -> Echoes:
    """Returns the last few answers from the index `start` on."""
    history = branch.history
    echoes: Echoes = {}
    answers = [index for index in range(start, len(history)) if history.info[index].role == "assistant"]
    for index in reversed(answers[-_ANSWERS_TRIED:]):
        echoes.setdefault(key_at(branch, index), index)
    return echoes


def newest(history: History) -> int | None:
    """Returns the index of a history's last answer."""
    return next((index for index in reversed(range(len(history))) if history.info[index].role == "assistant"), None)


def is_telling(history: History, index: int) -> bool:
    """Whether an answer is unlikely to have been given twice."""
    if history.info[index].tokens >= TELLING_TOKENS:
        return True
    calls = history.api.calls(history.items(index))
    return any(len(call.id) >= _RANDOM_ID_CHARS and not call.by_place for call in calls)
