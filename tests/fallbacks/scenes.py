"""Gateways with rules of their own, in words that the proxy doesn't know."""

import json
from dataclasses import replace

from tierwise.simulator import Raw


def demand(provider, rule, **changes):
    """Adds a rule to the provider's, in every API."""
    flavour = provider.flavour
    rules = {name: (*getattr(flavour, name), rule) for name in ("chat_rules", "anthropic_rules", "responses_rules")}
    provider.flavour = replace(flavour, **rules, **changes)


def forbid(provider, text, status=400):
    def rule(prompt):
        if text in json.dumps(prompt.body):
            yield "Declined under rule 7."

    demand(provider, rule, refusal_status=status)


def error(status, message):
    return Raw(status, json.dumps({"error": {"message": message}}).encode())


def retries(exchanges):
    return [exchange.header("retry") for exchange in exchanges if exchange.header("retry")]
