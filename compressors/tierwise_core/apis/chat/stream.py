"""Streamed responses of Chat Completions."""

from typing import NamedTuple

from tierwise_core.apis.chat.fragments import Choice, name_and_arguments
from tierwise_core.apis.chat.joining import PARAGRAPH, TEXT_FIELDS, messages_of, with_moved_annotations
from tierwise_core.apis.replies import (
    Screen,
    Stream,
    StreamOptions,
    as_changed,
    number_at,
    object_at,
    objects,
    summed_output,
    without,
)
from tierwise_core.common import sse
from tierwise_core.common.exact_json import Json

_ENVELOPE_FIELDS = ("id", "object", "created", "model")  # every chunk repeats them
_GROQ = "x_groq"  # Groq's clients read the usage in this field


class _Chunk(NamedTuple):
    event: sse.Event
    data: Json
    calls: list[list[Json]]  # for each of its choices, the whole call that each fragment is part of


class ChatStream(Stream):
    """Fragments of calls may interleave, so no call is known to be whole before the end of the answer."""

    def __init__(self, options: StreamOptions) -> None:
        self._envelope: Json = {}  # of the first round, so that the client sees one response
        self._last_round_with: dict[str, int] = {}  # for each text field
        self._first_round_with_role = 0
        super().__init__(options)

    def begin_round(self) -> None:
        super().begin_round()
        self._choices: dict[int, Choice] = {}
        self._waiting: list[_Chunk] = []

    @property
    def is_complete(self) -> bool:
        """A finished choice counts as the end too, since some servers send no [DONE]."""
        return self.ended or self._has_finished

    @property
    def _has_finished(self) -> bool:
        return any(choice.whole["finish_reason"] for choice in self._choices.values())

    def feed(self, event: sse.Event) -> bytes:
        data = event.json()
        if data is None:
            if event.data.strip() == b"[DONE]":
                return self.end_with(event)
            return event.raw

        chunk = _Chunk(event, data, self._gather(data))
        if data.get("error"):
            return self.fail(event)
        if self.hide_usage and data.get("usage") and not data.get("choices"):
            return b""
        if self.verbatim:
            return event.raw
        may_get_last_word = self.round > 1 and self._has_finished
        if self._waiting or any(chunk.calls) or may_get_last_word:
            self._waiting.append(chunk)
            return b""
        return self._written(chunk, data)

    def rest_of_round(self) -> bytes:
        events = []
        for chunk in self._waiting:
            choices = []
            for choice in objects(chunk.data.get("choices")):
                delta = without(object_at(choice, "delta"), "tool_calls")
                if any(delta.values()):
                    choices.append(choice | {"delta": delta, "finish_reason": None})
            if choices:
                events.append(self._written(chunk, without(chunk.data, "usage", _GROQ) | {"choices": choices}))
        self._waiting = []
        return b"".join(events)

    def close(self, shown: Json) -> bytes:
        ending = _Ending(self._choices, self.screen, shown)
        events = []
        for chunk in self._waiting:
            changed = ending.as_shown(chunk)
            if changed is not None:
                events.append(self._written(chunk, changed))
        return b"".join(events + [event.raw for event in self.closing])

    def keep_alive(self) -> bytes:
        if not self._envelope:
            return sse.WAITING
        return sse.event(self._envelope | {"choices": [_choice(0, {})]}, named=False)

    def failure(self, error: Json) -> bytes:
        return sse.event(error, named=False)

    def _gather(self, data: Json) -> list[list[Json]]:
        """Adds a chunk to the whole response, and returns the calls that its fragments are part of."""
        for name, value in data.items():
            if value and name != "choices":
                self.reply[name] = value
        groqs_usage = object_at(data.get(_GROQ), "usage")
        if groqs_usage:
            self.reply.setdefault("usage", groqs_usage)

        calls = []
        for piece in objects(data.get("choices")):
            index = number_at(piece, "index")
            if index not in self._choices:
                self._choices[index] = Choice(index)
                self.reply["choices"] = [choice.whole for choice in self._choices.values()]
            calls.append(self._choices[index].add(piece))
            if not self.has_output:
                self.has_output = any(without(object_at(piece, "delta"), "role").values())
        if calls and not self._envelope:
            self._envelope = {name: data[name] for name in _ENVELOPE_FIELDS if name in data}
        return calls

    def _written(self, chunk: _Chunk, changed: Json) -> bytes:
        """Writes a chunk as part of the one answer that the client sees."""
        choices = objects(changed.get("choices"))
        continued = [self._continued(choice) for choice in choices]
        if continued != choices:
            changed = changed | {"choices": continued}
        if self.round > 1:
            changed = self._with_all_output(changed) | self._envelope
        return as_changed(chunk.event, chunk.data, changed, named=False)

    def _continued(self, choice: Json) -> Json:
        """Returns a streamed choice as it follows the earlier rounds: in a new paragraph, and with no second role."""
        original = object_at(choice, "delta")
        delta = with_moved_annotations(original, messages_of(self.earlier))
        if delta.get("role"):
            self._first_round_with_role = self._first_round_with_role or self.round
            if self._first_round_with_role < self.round:
                delta = without(delta, "role")
        for field in TEXT_FIELDS:
            text = delta.get(field)
            if not isinstance(text, str) or not text:
                continue
            if self._last_round_with.get(field, self.round) < self.round:
                delta = delta | {field: PARAGRAPH + text}
            self._last_round_with[field] = self.round
        return choice if delta is original else choice | {"delta": delta}

    def _with_all_output(self, holder: Json) -> Json:
        """Adds the output of the earlier rounds to a chunk's usage, wherever it has one."""
        changed = holder | summed_output([*self.earlier, holder], "completion_tokens")
        if object_at(holder, _GROQ):
            changed[_GROQ] = self._with_all_output(holder[_GROQ])
        return changed


class _Ending:
    """Takes the hidden calls out of the chunks that have waited for the end of the last round."""

    def __init__(self, choices: dict[int, Choice], screen: Screen | None, shown: Json) -> None:
        self._hidden: set[int] = set()  # the identities of calls
        self._free_indexes: dict[int, set[int]] = {}  # that only hidden calls had, for each choice
        for number, choice in choices.items():
            hidden = set()
            visible = set()
            for index, call in choice.indexed_calls:
                if screen and is_hidden(call, screen):
                    self._hidden.add(id(call))
                    hidden.add(index)
                else:
                    visible.add(index)
            self._free_indexes[number] = hidden - visible
        self._reasons = {number_at(each, "index"): each.get("finish_reason") for each in objects(shown.get("choices"))}

    def as_shown(self, chunk: _Chunk) -> Json | None:
        """Returns a chunk's data for the client, or None if it held nothing but hidden calls."""
        if not self._hidden:
            return chunk.data
        choices = objects(chunk.data.get("choices"))
        shown = [self._choice(choice, calls) for choice, calls in zip(choices, chunk.calls, strict=True)]
        if shown == choices:
            return chunk.data
        says_more = any(choice.get("finish_reason") or any(choice["delta"].values()) for choice in shown)
        if not says_more and not chunk.data.get("usage"):
            return None
        return chunk.data | {"choices": shown}

    def _choice(self, choice: Json, calls: list[Json]) -> Json:
        number = number_at(choice, "index")
        delta = object_at(choice, "delta")
        fragments = []
        for fragment, call in zip(objects(delta.get("tool_calls")), calls, strict=True):
            if id(call) not in self._hidden:
                fragments.append(self._without_gap(fragment, number))
        if fragments:
            delta = delta | {"tool_calls": fragments}
        elif calls:
            delta = without(delta, "tool_calls")
        shown = choice | {"delta": delta}
        if choice.get("finish_reason") and number in self._reasons:
            shown["finish_reason"] = self._reasons[number]
        return shown

    def _without_gap(self, fragment: Json, choice_number: int) -> Json:
        index = number_at(fragment, "index")
        gap = sum(free < index for free in self._free_indexes[choice_number])
        return fragment | {"index": index - gap} if gap else fragment


def is_hidden(call: Json, screen: Screen) -> bool:
    """Tells whether a call in an answer is one that the client must not see."""
    return screen.hides(*name_and_arguments(call))


def own_events(reply: Json) -> list[bytes]:
    """Returns a response of our own as a stream."""
    envelope = reply | {"object": "chat.completion.chunk", "usage": None}
    message = reply["choices"][0]["message"]
    chunks: list[Json] = [
        {"choices": [_choice(0, message)]},
        {"choices": [_choice(0, {}, finish_reason="stop")]},
        {"choices": [], "usage": reply["usage"]},
    ]
    events = [sse.event(envelope | chunk, named=False) for chunk in chunks]
    return [*events, sse.DONE]


def _choice(index: int, delta: Json, finish_reason: str | None = None) -> Json:
    return {"index": index, "delta": delta, "finish_reason": finish_reason}
