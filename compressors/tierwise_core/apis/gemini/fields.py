"""The fields beside a request's contents."""

from collections.abc import Sequence
from typing import Any

from tierwise_core.apis.fields import Field, FieldFormat, Forcing, embedded
from tierwise_core.apis.gemini.spelling import as_spelled, camel, listed, options, spellings
from tierwise_core.common.exact_json import Bytes, Json, dumps, split

_FUNCTIONS = "functionDeclarations"
_CALLING = "functionCallingConfig"


class GeminiFields(FieldFormat):
    prefix_fields = spellings("model", "tools", "systemInstruction", "cachedContent")
    system_fields = spellings("systemInstruction")
    stored_system_fields = spellings("cachedContent")

    def max_output(self, field: Field) -> int | None:
        tokens = options(field, "generationConfig").get("maxOutputTokens")
        return tokens if isinstance(tokens, int) and tokens > 0 else None

    def wants_json(self, field: Field) -> bool:
        """An answer that must be one word of an enum is as easily spoiled."""
        config = options(field, "generationConfig")
        text_format = camel(camel(config.get("responseFormat")).get("text"))
        media_type = str(config.get("responseMimeType") or text_format.get("mimeType")).lower()
        return media_type.endswith(("json", "enum"))

    def gets_one_answer(self, field: Field) -> bool:
        return options(field, "generationConfig").get("candidateCount") in (None, 0, 1, "1")

    def has_unseen_prompt(self, field: Field) -> bool:
        return bool(field(as_spelled(field, "cachedContent")))

    def forces(self, field: Field) -> Forcing | None:
        calling = camel(options(field, "toolConfig").get(_CALLING))
        mode = str(calling.get("mode")).upper()
        if mode != "NONE" and calling.get("allowedFunctionNames"):
            return "one"
        return "some" if mode == "ANY" else None

    def no_calls(self, field: Field) -> Json:
        config = options(field, "toolConfig") | {_CALLING: {"mode": "NONE"}}
        return {as_spelled(field, "toolConfig"): config}

    def tools_in(self, fields: Json) -> list[Any]:
        return listed(fields.get("tools"))

    def tool_names(self, tools: list[Any]) -> frozenset[str]:
        """Only functions count, since some hosts and models refuse ours beside a built-in search."""
        functions = (function for tool in tools for function in listed(camel(tool).get(_FUNCTIONS)))
        return frozenset(str(camel(function).get("name")) for function in functions)

    def tool(self, name: str, description: str, parameters: Json) -> Json:
        """An object without properties is refused as a schema."""
        schema = {"parameters": parameters} if parameters.get("properties") else {}
        return {"name": name, "description": description} | schema

    def tool_fields(self, tools: Sequence[bytes]) -> Json:
        return {"tools": [{_FUNCTIONS: embedded(tools)}]}

    def add_tools(self, fields: Json, head: list[Bytes], tools: Sequence[bytes]) -> None:
        """Ours join the app's last list of functions, since Vertex refuses a second one."""
        entries = list(listed(fields.get("tools")))
        for index in reversed(range(len(entries))):
            raw = dumps(entries[index])
            entry = split(raw) if raw.startswith(b"{") else {}
            name = as_spelled(entry.get, _FUNCTIONS)
            if entry.get(name):
                entries[index] = entry | {name: [*listed(entry[name]), *embedded(tools)]}
                fields["tools"] = entries
                return
