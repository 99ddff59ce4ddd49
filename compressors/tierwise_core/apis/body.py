"""A request body, cut into its messages without parsing them."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Raw

from tierwise_core.apis.api import Api
from tierwise_core.apis.requests import BadRequest, kind_of
from tierwise_core.common import exact_json
from tierwise_core.common.exact_json import BadJson, Bytes, Json


class Body:
    def __init__(self, api: Api, raw: bytes) -> None:
        self.api, self.raw = api, raw
        if raw[:256].lstrip()[:1] not in (b"{", b""):
            raise BadJson("it must be an object")
        self.fields = exact_json.split(raw)
        self.head, self.messages = api.split(api.entries(self.fields.get(api.history_field)))
        for name in self.fields.keys() - {api.history_field, *api.prefix_fields}:
            self.value(name)  # refuses what nests too deeply; the other fields are parsed when first seen
        model = self.value("model")
        if not isinstance(model, str | None):
            raise BadRequest("'model' must be a string")
        self.model = exact_json.printable(model or "")
        self.streams = self.value("stream") is True
        tools = self.fields.get("tools")
        self.tools: list[Bytes] = tools if isinstance(tools, list) else []

    @property
    def max_output(self) -> int | None:
        asked = map(self.value, ("max_completion_tokens", "max_tokens", "max_output_tokens"))
        return next((tokens for tokens in asked if isinstance(tokens, int) and tokens > 0), None)

    @property
    def forces(self) -> Literal["some", "one"] | None:
        """Whether the model must call some tool, or one that the app names."""
        choice = self.value("tool_choice")
        if kind_of(choice) == "allowed_tools":
            return "one"
        kind = kind_of(choice) or choice
        return None if kind in (None, "auto", "none") else "some" if kind in ("required", "any") else "one"

    @property
    def wants_json(self) -> bool:
        formats = self.value("response_format"), self.option("text", "format"), self.option("output_config", "format")
        return any(kind_of(found).startswith("json") for found in (*formats, self.value("output_format")))

    def value(self, name: str) -> Any:
        """A top-level field, parsed."""
        found = self.fields.get(name)
        return exact_json.loads(exact_json.dumps(found)) if isinstance(found, Raw | list | dict) else found

    def option(self, name: str, key: str) -> Any:
        """One key of a top-level object."""
        found = self.value(name)
        return found.get(key) if isinstance(found, dict) else None

    def with_history(self, messages: Sequence[Bytes], changes: Json, tools: Sequence[bytes] = ()) -> bytes:
        """The same request with other messages, some other fields, and more tools."""
        head = self.head
        if tools and self.tools:
            changes = {"tools": [*self.tools, *map(Raw, tools)], **changes}
        elif tools:  # the app declares its own inside the input
            head = [
                *head,
                exact_json.dumps({"type": "additional_tools", "role": "developer", "tools": [*map(Raw, tools)]}),
            ]
        history = Raw(b"[%b]" % b",".join([*head, *messages]))
        return exact_json.dumps({**self.fields, self.api.history_field: history, **changes})
