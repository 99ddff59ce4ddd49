"""The fields of a Converse request beside its history. Tools and the choice among them share one, `toolConfig`."""

from collections.abc import Sequence
from typing import Any

from tierwise_core.apis.converse.blocks import member
from tierwise_core.apis.fields import Field, FieldFormat, Forcing, embedded
from tierwise_core.apis.replies import number_at, object_at
from tierwise_core.common.exact_json import Bytes, Json, dumps, split

_FORCING: dict[str, Forcing] = {"any": "some", "tool": "one"}


class ConverseFields(FieldFormat):
    model_field = "modelId"
    prefix_fields = ("toolConfig", "system", "additionalModelRequestFields", "outputConfig")
    answer_format_fields = (("outputConfig", "textFormat"),)

    def max_output(self, field: Field) -> int | None:
        return number_at(field("inferenceConfig"), "maxTokens") or None

    def forces(self, field: Field) -> Forcing | None:
        kind, _ = member(object_at(field("toolConfig"), "toolChoice"))
        return _FORCING.get(kind)

    def no_calls(self, field: Field) -> Json:
        """There is no such choice, and a history with calls is refused if the tools are left out."""
        return {}

    def tools_in(self, fields: Json) -> list[Any]:
        return super().tools_in(object_at(fields, "toolConfig"))

    def tool_names(self, tools: list[Any]) -> frozenset[str]:
        """Only the app's own tools count, since Bedrock's leave it no loop in which it takes calls."""
        specifications = (object_at(tool, "toolSpec") for tool in tools)
        return frozenset(str(each.get("name")) for each in specifications if each)

    def tool(self, name: str, description: str, parameters: Json) -> Json:
        described = {"description": description} if description else {}
        return {"toolSpec": {"name": name, **described, "inputSchema": {"json": parameters}}}

    def tool_fields(self, tools: Sequence[bytes]) -> Json:
        return {"toolConfig": super().tool_fields(tools)}

    def add_tools(self, fields: Json, head: list[Bytes], tools: Sequence[bytes]) -> None:
        config = split(dumps(object_at(fields, "toolConfig")))
        fields["toolConfig"] = config | {"tools": [*super().tools_in(config), *embedded(tools)]}
