"""Which parts of the working state a view really holds.

The parts are those that are live in the history. Whether each went out is read from the view's own bytes, since its
buckets may stem from several rewrites, and a part may have given way in any of them.
"""

from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import chain
from typing import NamedTuple

from tierwise_core.agents import edits, words
from tierwise_core.agents.actions import Action
from tierwise_core.agents.calls import exchanges
from tierwise_core.agents.claims import Claim, Key
from tierwise_core.agents.records import records_of
from tierwise_core.agents.timeline import Dated, timeline
from tierwise_core.agents.working_state import Topic, demands
from tierwise_core.common.tool_roles import Vocabulary
from tierwise_core.common.transcript import Call, Media, Part, Result, Text, message_id
from tierwise_core.conversation.history import History
from tierwise_core.conversation.view import Bucket, View
from tierwise_core.tiers.ladder import DIGEST
from tierwise_core.tiers.placeholders import Placeholder
from tierwise_core.tiers.shapes import Shaping

_LABEL_CHARS = 400


class Held(NamedTuple):
    at: int  # the index of its message
    label: str  # the start of its text, or its call
    is_whole: bool


def held(history: History, view: View, vocabulary: Vocabulary) -> dict[Topic, list[Held]]:
    """Lists the live parts of each topic, oldest first."""
    dated = timeline(records_of(history, vocabulary))
    by_start = {each.step.start: each for each in dated}
    sent = _Sent(history, view)
    claims: dict[Topic, list[Claim]] = {}
    for demand in demands(history, dated):
        claims.setdefault(demand.topic, []).extend(chain.from_iterable(demand.runs))

    found: dict[Topic, list[Held]] = {}
    for topic, own in claims.items():
        parts = [sent.of_claim(by_start[claim.start], claim) for claim in dict.fromkeys(own)]
        found[topic] = _merged(parts)
    found["changed"] = sorted(sent.changed_files(dated))
    return {topic: parts for topic, parts in found.items() if parts}


def _merged(parts: Iterable[Held]) -> list[Held]:
    """Several claims may name one part. It is whole if all that they ask for is there."""
    whole: dict[tuple[int, str], bool] = {}
    for index, label, is_whole in parts:
        whole[index, label] = whole.get((index, label), True) and is_whole
    return sorted(Held(index, label, is_whole) for (index, label), is_whole in whole.items())


class _Sent:
    """Looks for the client's texts in what stood for them."""

    def __init__(self, history: History, view: View) -> None:
        self._history = history
        self._view = view
        self._text_of = cache(partial(_text_of, history, view))

    def of_claim(self, dated: Dated, claim: Claim) -> Held:
        _, call_id = claim.keys[0]
        action = next((action for action in dated.record.actions if action.id == call_id), None)
        parts = list(self._claimed(dated, claim.keys))
        index = parts[-1][0] if parts else claim.start
        if action and claim.keys[0][0] == "written":
            return Held(claim.start, f"{_called(action)}: the new text", self._has_written(dated, action))
        label = _called(action) if action else " ".join(_shown(part)[:_LABEL_CHARS] for _, part in parts)
        shaping = Shaping(dated.record, DIGEST, set(claim.keys))
        if not parts:  # such as a call that is written as prose
            return Held(index, label, self._view.bucket_at(index) is None)
        return Held(index, label, all(self._has(at, part, shaping) for at, part in parts))

    def changed_files(self, dated: Iterable[Dated]) -> Iterator[Held]:
        """Yields each file with its last change. It is held if it is named there, or in a list of changed files."""
        listed = "\n".join(self._text_of(bucket) for bucket in self._view.buckets if bucket.kind != "steps")
        seen = set()
        for each in dated:
            changes = [action for action in each.record.actions if action.changes_files]
            for path in chain.from_iterable(action.paths for action in changes):
                if path not in seen:
                    seen.add(path)
                    bucket = self._view.bucket_at(each.step.start)
                    name = path.rpartition("/")[2]
                    is_named = bucket is None or name in self._text_of(bucket) or name in listed
                    yield Held(each.step.start, path, is_named)

    def _claimed(self, dated: Dated, keys: Iterable[Key]) -> Iterator[tuple[int, Part]]:
        for index in range(dated.step.start, dated.step.end):
            is_answer = self._history.info[index].role == "assistant"
            for part in self._history.parts(index):
                if not _keys_for(part, is_answer).isdisjoint(keys):
                    yield index, part

    def _has(self, index: int, part: Part, shaping: Shaping) -> bool:
        """A kept result may have lost its padding, and of a failing check only the errors are kept."""
        bucket = self._view.bucket_at(index)
        if bucket is None:
            return True
        texts = [_shown(part)]
        if isinstance(part, Result):
            for readable in (True, False):
                placeholder = Placeholder(message_id(index), readable)
                texts += [text for _, text in shaping.edits([part], False, placeholder) if text]
        sent = self._text_of(bucket)
        if bucket.kind in ("digest", "summary"):  # only what the user said stands there letter for letter
            said = part.text.strip()
            return f"the user said: {said}\n" in sent or f"`\n{said}\n`" in sent
        return any(text in sent for text in texts)

    def _has_written(self, dated: Dated, action: Action) -> bool:
        bucket = self._view.bucket_at(dated.step.start)
        if bucket is None:
            return True
        sent = self._text_of(bucket)
        if any(part.text in sent for _, part in self._claimed(dated, [("call", action.id)])):
            return True
        exchange = exchanges(self._history, dated.step)[dated.record.actions.index(action)]
        stretches = edits.written(exchange.arguments, action.paths)
        return bool(stretches) and all(stretch.text.strip() in sent for stretch in stretches)


def _text_of(history: History, view: View, bucket: Bucket) -> str:
    """A joined bucket's text is at the end of the last message before it."""
    messages = bucket.messages
    if bucket.is_joined:
        earlier = view.buckets[: view.buckets.index(bucket)]
        messages = next((each.messages[-1:] for each in reversed(earlier) if each.messages), ())
    api = history.api
    return "".join(f"{_shown(part)}\n" for raw in messages for part in api.parts(api.items(raw)))


def _keys_for(part: Part, is_answer: bool) -> set[Key]:
    if isinstance(part, Call):
        return {("call", part.id)}
    if isinstance(part, Result):
        return {("result", part.call_id), ("errors", part.call_id), ("riders", part.call_id)}
    if isinstance(part, Text):
        return {("said" if is_answer else words.kind_of(part.text), "")}
    return {("media", "")} if isinstance(part, Media) else set()


def _shown(part: Part) -> str:
    return f"<{part.kind}>{part.text}" if isinstance(part, Media) else part.text


def _called(action: Action) -> str:
    return f"{action.name} {action.subject}".strip()
