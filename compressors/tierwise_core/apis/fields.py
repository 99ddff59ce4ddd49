"""What an API must tell us about the fields beside a request's history: tools, tool choice and limits."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal

from msgspec import Raw

from tierwise_core.apis.blocks import kind_of
from tierwise_core.common.exact_json import Bytes, Json

Field = Callable[[str], Any]  # returns a top-level field of a request, parsed, or None
Forcing = Literal["some", "one"]  # the model must call some tool, or one that the app names


class FieldFormat(ABC):
    """Reads and edits the top-level fields of one API's requests. The defaults suit an API that keeps them flat."""

    prefix_fields: ClassVar[tuple[str, ...]]  # a change in any of these voids the provider's cache
    model_field: ClassVar[str] = "model"  # as the vendor's SDK names it, even if that then puts it in the path
    system_fields: ClassVar[tuple[str, ...]] = ("system",)  # those of them that hold system text
    stored_system_fields: ClassVar[tuple[str, ...]] = ()  # these name system text that the provider keeps
    output_limit_fields: ClassVar[tuple[str, ...]] = ()  # the first that is set counts
    answer_format_fields: ClassVar[tuple[tuple[str, str | None], ...]] = ()  # each with the key inside it, if any
    any_tool_choices: ClassVar[tuple[str, ...]] = ()  # the kinds of `tool_choice` that demand a call, to any tool
    hides_deferred_tools: ClassVar[bool] = False  # if so, even their names are no part of the cached prefix

    # What the client asks of the answer

    def max_output(self, field: Field) -> int | None:
        """Returns the most tokens that the client allows for the answer, if it sets a limit."""
        for name in self.output_limit_fields:
            tokens = field(name)
            if isinstance(tokens, int) and tokens > 0:
                return tokens
        return None

    def wants_json(self, field: Field) -> bool:
        """Tells whether the client asks for an answer that is one JSON value."""
        for name, key in self.answer_format_fields:
            answer_format = field(name)
            if key:
                answer_format = answer_format.get(key) if isinstance(answer_format, dict) else None
            if kind_of(answer_format).startswith("json"):
                return True
        return False

    def gets_one_answer(self, field: Field) -> bool:
        """Tells whether the response holds exactly one answer: not several, and not a job to ask about later."""
        return field("n") in (None, 1) and not field("background")

    def has_unseen_prompt(self, field: Field) -> bool:
        """Tells whether the provider puts stored content before the request's own, which its usage then counts."""
        return False

    def forces(self, field: Field) -> Forcing | None:
        """Tells whether the model must call a tool."""
        choice = field("tool_choice")
        kind = kind_of(choice) or choice
        if kind in (None, "auto", "none"):
            return None
        return "some" if kind in self.any_tool_choices else "one"

    def no_calls(self, field: Field) -> Json:
        """Returns the fields that forbid the model to call a tool. There are none if the API has no way to."""
        return {"tool_choice": "none"}

    # Tools

    def tools_in(self, fields: Json) -> list[Any]:
        """Returns the definitions of tools among parsed fields, which can be changed in place."""
        tools = fields.get("tools")
        return tools if isinstance(tools, list) else []

    def tool_names(self, tools: list[Any]) -> frozenset[str]:
        """Returns the names in such definitions. If there are none, we add no tools of our own."""
        return frozenset(map(_tool_name, tools))

    @abstractmethod
    def tool(self, name: str, description: str, parameters: Json) -> Json:
        """Returns the definition of a tool, given a JSON Schema of its arguments."""

    def tool_fields(self, tools: Sequence[bytes]) -> Json:
        """Returns the fields that declare some tools in a request of our own."""
        return {"tools": embedded(tools)}

    def add_tools(self, fields: Json, head: list[Bytes], tools: Sequence[bytes]) -> None:
        """Declares more tools after the app's own, by changing a request's unparsed fields or its leading entries."""
        own = fields.get("tools")
        if not isinstance(own, list):
            own = []
        fields["tools"] = own + embedded(tools)


def embedded(pieces: Sequence[Bytes]) -> list[Raw]:
    """Wraps pieces of finished JSON, so that `dumps` writes them as they are."""
    return [Raw(piece) for piece in pieces]


def _tool_name(tool: object) -> str:
    if not isinstance(tool, dict):
        return ""
    definition = tool.get("function") or tool.get("custom") or tool
    if not isinstance(definition, dict):
        return ""
    return str(definition.get("name") or kind_of(tool))
