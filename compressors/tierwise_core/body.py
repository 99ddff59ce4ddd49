"""A request body, cut into its messages without parsing them."""

from collections.abc import Sequence
from typing import Any

from msgspec import Raw

from tierwise_core import exact_json
from tierwise_core.dialects.base import BadRequest, Dialect
from tierwise_core.exact_json import BadJson, Bytes, Json


class Body:
    def __init__(self, dialect: Dialect, raw: bytes) -> None:
        self.dialect, self.raw = dialect, raw
        if raw[:256].lstrip()[:1] not in (b"{", b""):
            raise BadJson("it must be an object")
        self.fields = exact_json.split(raw)
        self.head, self.messages = dialect.split(dialect.entries(self.fields.get(dialect.history_field)))
        for name in self.fields.keys() - {dialect.history_field, *dialect.prefix_fields}:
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

    def value(self, name: str) -> Any:
        """A top-level field, parsed."""
        found = self.fields.get(name)
        return exact_json.loads(exact_json.dumps(found)) if isinstance(found, Raw | list | dict) else found

    def option(self, name: str, key: str) -> Any:
        """One key of a top-level object."""
        found = self.value(name)
        return found.get(key) if isinstance(found, dict) else None

    def with_history(self, messages: Sequence[Bytes], changes: Json) -> bytes:
        """The same request with other messages, and some other fields."""
        history = Raw(b"[%b]" % b",".join([*self.head, *messages]))
        return exact_json.dumps({**self.fields, self.dialect.history_field: history, **changes})
