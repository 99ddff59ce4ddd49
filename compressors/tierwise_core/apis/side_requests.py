"""What a request of our own takes over from the app's: its rules for data, and the fields that its model insists on."""

import re
from enum import IntFlag
from typing import NamedTuple

from tierwise_core.apis.body import Body
from tierwise_core.apis.replies import without
from tierwise_core.common.exact_json import Json

# Where data may go, in the terms of one vendor or gateway.
_PLACE_RULES = ("inference_geo", "provider", "providerOptions", "preset", "storage_routing")
_STRICT_RULES = (
    *_PLACE_RULES,
    *("prompt_cache_retention", "no-log", "turn_off_message_logging"),  # what may be kept
    *("guardrails", "moderation", "access_programs"),  # what checks it
    *("modelArmorConfig", "model_armor_config"),
)
# Gateways and clouds route, bill and log by these.
_OWNERSHIP = ("user", "safety_identifier", "metadata", "tags", "billing_policy", "projectIdentifier", "requestMetadata")
_GOOGLES_RULES = ("labels", "safetySettings", "safety_settings")  # who pays, and what the model may write
_RULES = ("store", *_STRICT_RULES, *_OWNERSHIP, *_GOOGLES_RULES)
_DISPENSABLE_FIELDS = ("max_output_tokens", "stream_options")

_OLD_LIMIT = "max_tokens"
_NEW_LIMIT = "max_completion_tokens"
_WANTS_NEW_LIMIT = re.compile(r"(^|/)(gpt-[5-9]|o\d)")
_NO_REASONING = {"reasoning_effort": "none"}
_TOOLS_WANT_NO_REASONING = re.compile(r"(^|/)gpt-5\.6")


class Restriction(IntFlag):
    """What the archive keeps of a conversation's rules for data. The rules themselves may hold a gateway's keys."""

    NONE = 0
    UNSTORED = 1  # `store: false`, which we can say again
    STRICT = 2  # only the app's own request can say these


class Manners(NamedTuple):
    """How to word a request to one model on an app's behalf. It holds no part of the app's body, which is large."""

    rules: tuple[tuple[str, object], ...] = ()
    renames_limit: bool = False
    tools_end_reasoning: bool = False

    def unstored(self) -> "Manners":
        rules = dict(self.rules) | {"store": False}
        return self._replace(rules=tuple(rules.items()))

    def applied(self, request: Json) -> Json:
        worded = dict(self.rules) | request
        if self.renames_limit:
            worded = _with_new_limit(worded)
        if self.tools_end_reasoning and "tools" in worded:
            worded |= _NO_REASONING
        return worded


def manners(body: Body, model: str, is_apps_model: bool) -> Manners:
    """Works out the manners for a model. If it is the app's own, then the app's request shows what it takes."""
    rules = _rules(body)
    if _NEW_LIMIT not in body.api.output_limit_fields:  # the rest are quirks of Chat
        return Manners(tuple(rules.items()))

    shown = body.fields if is_apps_model else {}
    renames_limit = _OLD_LIMIT not in shown and bool(_WANTS_NEW_LIMIT.search(model))
    has_no_reasoning = is_apps_model and body.value("reasoning_effort") == "none"
    return Manners(
        rules=tuple(rules.items()),
        renames_limit=renames_limit or _NEW_LIMIT in shown,
        tools_end_reasoning=has_no_reasoning or bool(_TOOLS_WANT_NO_REASONING.search(model)),
    )


def restriction(body: Body) -> Restriction:
    rules = _rules(body)
    if any(rules.get(name) for name in _STRICT_RULES):
        return Restriction.STRICT
    return Restriction.UNSTORED if rules.get("store") is False else Restriction.NONE


def limits_place(body: Body) -> bool:
    """Says whether a request has a rule on where its data may go, which no other upstream would understand."""
    return any(body.value(name) for name in _PLACE_RULES)


def mended(request: Json, error: bytes) -> Json:
    """Mends a request of our own by the server's complaint. No rule for data is ever given up."""
    if _NEW_LIMIT.encode() in error:
        request = _with_new_limit(request)
    if b"tools with reasoning_effort" in error:
        request = request | _NO_REASONING
    if b"maximum tokens you requested exceeds" in error:  # Bedrock's smaller models; their own limit then holds
        request = without(request, "inferenceConfig")
    refused = [name for name in _DISPENSABLE_FIELDS if name.encode() in error]
    return without(request, *refused)


def _rules(body: Body) -> Json:
    rules = {name: body.value(name) for name in _RULES if name in body.fields}
    if rules.get("prompt_cache_retention") == "24h":  # it forbids nothing, and not every model has it
        del rules["prompt_cache_retention"]
    return rules


def _with_new_limit(request: Json) -> Json:
    return {_NEW_LIMIT if name == _OLD_LIMIT else name: value for name, value in request.items()}
