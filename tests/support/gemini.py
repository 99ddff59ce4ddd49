"""Clients of Gemini's API at each of its hosts. Like Google's SDK, they keep each chunk of an answer as a content."""

import json


def _as_content(message):
    """Tests write a message of plain text alike for every API."""
    if "content" not in message:
        return message
    return {"role": message["role"].replace("assistant", "model"), "parts": [{"text": message["content"]}]}


class Gemini:
    model = "gemini-3.8-flash"
    models = "/v1beta/models"
    query = "?alt=sse"

    def address(self, model, stream):
        return f"{self.models}/{model}:" + (f"streamGenerateContent{self.query}" if stream else "generateContent")

    def credential(self, key):
        return {"x-goog-api-key": key}

    def tool(self, name):
        return {"name": name, "description": f"The app's {name} tool."}

    def request(self, system, history):
        instruction = {"systemInstruction": {"parts": [{"text": system}]}} if system else {}
        return instruction | {"contents": list(map(_as_content, history))}

    def enveloped(self, body):
        """Tools without a name are built in, and stand beside the list of functions."""
        fields = {name: value for name, value in body.items() if name not in ("model", "stream")}
        if all("name" in tool for tool in body.get("tools", [{}])):
            fields["tools"] = [{"functionDeclarations": body["tools"]}]
        return fields

    def events(self, content):
        return [json.loads(line[5:]) for line in content.splitlines() if line.startswith(b"data:")]

    def whole(self, body):
        return [body["candidates"][0]["content"]]

    def streamed(self, chunks):
        candidates = [chunk["candidates"][0] for chunk in chunks]
        assert all(candidate["content"]["parts"] for candidate in candidates)
        assert ["finishReason" in candidate for candidate in candidates] == [*[False] * (len(chunks) - 1), True]
        return [candidate["content"] for candidate in candidates]

    def call_ids(self, answer):
        """A result repeats its call's name, and its id if there is one."""
        calls = [part["functionCall"] for content in answer for part in content["parts"] if "functionCall" in part]
        return [{key: call[key] for key in ("id", "name") if key in call} for call in calls]

    def results(self, pairs):
        """A result is a text, or the other fields of a `functionResponse`."""
        parts = []
        for call, result in pairs:
            fields = {"response": {"output": result}} if isinstance(result, str) else result
            parts.append({"functionResponse": call | fields})
        return [{"role": "user", "parts": parts}]


class GeminiInArrays(Gemini):
    query = ""

    def events(self, content):
        return json.loads(content)


class GeminiOnVertex(Gemini):
    models = "/v1beta1/projects/harbour/locations/europe-west4/publishers/google/models"

    def credential(self, key):
        return {"authorization": f"Bearer {key}"}


class CodeAssist(GeminiOnVertex):
    def address(self, model, stream):
        return "/v1internal:" + ("streamGenerateContent?alt=sse" if stream else "generateContent")

    def enveloped(self, body):
        request = super().enveloped(body) | {"session_id": "s1"}
        return {"model": body["model"], "project": "harbour", "user_prompt_id": "p1", "request": request}

    def whole(self, body):
        return super().whole(body["response"])

    def streamed(self, chunks):
        return super().streamed([chunk["response"] for chunk in chunks])


GEMINI_WIRES = {
    "gemini": Gemini(),
    "gemini-array": GeminiInArrays(),
    "gemini-vertex": GeminiOnVertex(),
    "code-assist": CodeAssist(),
}
