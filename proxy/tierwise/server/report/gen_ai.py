"""A call to a model, in the words of OpenTelemetry's GenAI conventions. Those for content are never used."""

import re

from yarl import URL

from tierwise.server.report.facts import Facts, short_name
from tierwise_core.apis.api import Api, Purpose
from tierwise_core.common.exact_json import Json

_PROVIDERS_BY_HOST = {
    r"aiplatform\.googleapis\.com$": "gcp.vertex_ai",
    r"^bedrock.*\.(amazonaws\.com|api\.aws)$": "aws.bedrock",
    r"\.openai\.azure\.com$": "azure.ai.openai",
    r"\.ai\.azure\.com$": "azure.ai.inference",
    r"\.deepseek\.com$": "deepseek",
    r"\.groq\.com$": "groq",
    r"\.mistral\.ai$": "mistral_ai",
    r"\.x\.ai$": "x_ai",
}
_PROVIDERS_BY_API = {"anthropic": "anthropic", "gemini": "gcp.gemini", "converse": "aws.bedrock"}
_RESPONSE_FIELDS = {
    "id": "gen_ai.response.id",
    "responseId": "gen_ai.response.id",
    "model": "gen_ai.response.model",
    "modelVersion": "gen_ai.response.model",
}


def request(api: Api, model: str, upstream: str, purpose: Purpose = "answer") -> Facts:
    url = URL(upstream)
    attributes: Facts = {
        "gen_ai.operation.name": _operation(api, purpose),
        "gen_ai.provider.name": _provider(api, url.host or ""),
        "gen_ai.request.model": short_name(model),
    }
    if url.host and url.port:
        attributes["server.address"] = url.host
        attributes["server.port"] = url.port
    return attributes


def response(api: Api, reply: Json) -> Facts:
    attributes: Facts = {}
    for field, attribute in _RESPONSE_FIELDS.items():
        if isinstance(reply.get(field), str):
            attributes[attribute] = short_name(reply[field])
    usage = api.usage(reply)
    if usage:
        attributes["gen_ai.usage.input_tokens"] = usage.prompt
        attributes["gen_ai.usage.cache_read.input_tokens"] = usage.cached
        attributes["gen_ai.usage.cache_creation.input_tokens"] = usage.written
        attributes["gen_ai.usage.output_tokens"] = usage.output
    return attributes


def span_name(attributes: Facts) -> str:
    return f"{attributes['gen_ai.operation.name']} {attributes['gen_ai.request.model']}".strip()


def _operation(api: Api, purpose: Purpose) -> str:
    if purpose == "count":
        return "count_tokens"
    return "generate_content" if api.name == "gemini" else "chat"


def _provider(api: Api, host: str) -> str:
    """Names the provider. For an unknown host, the conventions take the one whose API it speaks."""
    for pattern, provider in _PROVIDERS_BY_HOST.items():
        if re.search(pattern, host):
            return provider
    return _PROVIDERS_BY_API.get(api.name, "openai")
