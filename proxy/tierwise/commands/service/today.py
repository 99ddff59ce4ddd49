"""Today's saving, in words. It shows dollars only where someone is billed them."""

import json
import os
from typing import Any

from tierwise.commands.launch import loopback
from tierwise.commands.service.record import Record
from tierwise.common import identity

_WHERE = {"metered": "", "subscription": " on your plan", "unpriced": " on models without a price"}


def summary(installed: Record) -> str:
    port = installed.ways[0].port
    page = loopback.get(port, identity.TODAY_PATH) or loopback.get(port, identity.TODAY_PATH, _token(installed))
    if not page:
        return "no figures, since the proxy did not give them"
    figures = json.loads(page)
    requests = figures["requests"]
    if not requests:
        return "no requests yet"
    savings = [_saving(figures[payment]) + where for payment, where in _WHERE.items() if payment in figures]
    text = f"{', '.join(savings) or 'nothing saved'} in {requests:,} request{'s' * (requests != 1)}"
    failed = figures["failed_open"]
    return f"{text}, {failed:,} failed open" if failed else text


def _saving(sums: dict[str, Any]) -> str:
    share = sums["share"] or 0
    dollars = sums["saved_dollars"]
    if sums["shadow_share"] is not None and not sums["saved_tokens"]:
        return f"would have {_verb(sums['shadow_share'])} {abs(sums['shadow_share']):.0%}"
    if dollars is not None:
        return f"{_verb(share)} ${abs(dollars):,.2f} ({abs(share):.0%})"
    # Fewer tokens may still cost more, if fewer of them come from the cache.
    tokens = sums["saved_tokens"]
    return f"{_verb(share)} {abs(share):.0%} ({abs(tokens):,} {'more' if tokens < 0 else 'fewer'} tokens)"


def _verb(share: float) -> str:
    return "lost" if round(share, 3) < 0 else "saved"


def _token(installed: Record) -> str | None:
    """Only a proxy with an admin_token makes us wait for the settings."""
    if not installed.unit:
        return os.environ.get("TIERWISE_ADMIN_TOKEN")
    from tierwise.commands.service import environment
    from tierwise.settings import SettingsError

    try:
        token = environment.settings(installed).admin_token
    except SettingsError:
        return None
    return token.get_secret_value() if token else None
