"""A request body, cut into its messages without parsing them."""

import codecs
import copy
from collections.abc import Sequence
from typing import Any

from msgspec import Raw

from tierwise_core.apis.api import Api
from tierwise_core.apis.fields import Forcing
from tierwise_core.apis.messages import BadRequest
from tierwise_core.common import exact_json
from tierwise_core.common.exact_json import BadJson, Bytes, Json


class Body:
    """A request as its client sent it. Making one raises BadJson or BadRequest if it can't be read.

    Some hosts take the model, or the wish for a stream, in the path. Then `model` and `streams` say what it holds.
    """

    def __init__(self, api: Api, raw: bytes, *, model: str = "", streams: bool | None = None) -> None:
        self.api = api
        self.raw = raw.removeprefix(codecs.BOM_UTF8)
        self.fields = fields_of(self.raw)
        entries = api.entries(self.fields.get(api.history_field))
        self.head, self.messages = api.split(entries)
        self._check_nesting()
        self.model = exact_json.printable(model) or self._model()
        self.streams = self.value("stream") is True if streams is None else streams

    @property
    def max_output(self) -> int | None:
        """The most tokens that the client allows for the answer, if it sets a limit."""
        return self.api.max_output(self.value)

    @property
    def forces(self) -> Forcing | None:
        """Whether the model must call some tool, or one that the app names."""
        return self.api.forces(self.value)

    @property
    def wants_json(self) -> bool:
        """Whether the client asks for an answer that is one JSON value."""
        return self.api.wants_json(self.value)

    @property
    def gets_one_answer(self) -> bool:
        """Whether the response holds exactly one answer: not several choices, and not a job to ask about later."""
        return self.api.gets_one_answer(self.value)

    @property
    def has_guardrail(self) -> bool:
        """Whether it asks for a guardrail of Bedrock's. Gateways take Converse's field in their other APIs too."""
        return any(self.value(name) for name in ("guardrailConfig", "amazon-bedrock-guardrailConfig"))

    @property
    def may_be_stored(self) -> bool:
        """Whether the provider may keep the answer's items, so that their ids mean something to it later."""
        return self.value("store") is not False

    @property
    def usage_option(self) -> Json:
        """The fields to add so that a stream reports its usage. There are none if it does so already."""
        return self.api.usage_option(self.value("stream_options"))

    def value(self, name: str) -> Any:
        """Returns a top-level field, parsed."""
        found = self.fields.get(name)
        if isinstance(found, Raw | list | dict):
            return exact_json.loads(exact_json.dumps(found))
        return found

    def option(self, name: str, key: str) -> Any:
        """Returns one key of a top-level object."""
        found = self.value(name)
        return found.get(key) if isinstance(found, dict) else None

    def with_history(self, messages: Sequence[Bytes], changes: Json, tools: Sequence[bytes] = ()) -> bytes:
        """Returns the same request with other messages, some other fields, and more tools."""
        fields = dict(self.fields)
        head = list(self.head)
        if tools:
            self.api.add_tools(fields, head, tools)
        fields[self.api.history_field] = list(map(Raw, [*head, *messages]))
        return exact_json.dumps(fields | changes)

    def with_messages(self, messages: list[Bytes], head: list[Bytes] | None = None) -> "Body":
        """Returns the same request with other messages. They are cut already, so nothing is parsed again."""
        body = copy.copy(self)
        body.head = self.head if head is None else head
        body.raw = body.with_history(messages, {})
        body.fields = self.fields | {self.api.history_field: [*body.head, *messages]}
        body.messages = messages
        return body

    def without(self, name: str) -> "Body":
        """Returns the same request without one top-level field."""
        body = copy.copy(self)
        body.fields = {other: value for other, value in self.fields.items() if other != name}
        body.raw = exact_json.dumps(body.fields)
        return body

    def _check_nesting(self) -> None:
        """Refuses a field that nests too deeply. The history and the prefix are checked when they are first seen."""
        checked_later = {self.api.history_field, *self.api.prefix_fields}
        for name in self.fields.keys() - checked_later:
            self.value(name)

    def _model(self) -> str:
        name = self.api.model_field if self.api.model_field in self.fields else "model"  # an export has the latter
        model = self.value(name)
        if not isinstance(model, str | None):
            raise BadRequest(f"'{name}' must be a string")
        return exact_json.printable(model or "")


def fields_of(raw: bytes) -> Json:
    """Parses a body one level deep."""
    start = raw[:256].lstrip()
    if start and not start.startswith(b"{"):
        raise BadJson("it must be an object")
    return exact_json.split(raw)
