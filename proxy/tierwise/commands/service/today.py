"""Today's saving, in words. It shows dollars only where someone is billed them."""

import json
import os
from collections.abc import Iterator
from typing import Any

from tierwise.commands.launch import loopback
from tierwise.commands.service.record import Record
from tierwise.common import identity
from tierwise.common.amounts import counted, dollars, is_loss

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
    in_use = [payment for payment in _WHERE if payment in figures]
    savings = [saving + _WHERE[payment] for payment in in_use for saving in _savings(figures[payment])]
    text = f"{', '.join(savings) or 'nothing saved'} in {counted(requests, 'request')}"
    failed = figures["failed_open"]
    return f"{text}, {failed:,} failed open" if failed else text


def _savings(sums: dict[str, Any]) -> Iterator[str]:
    if not sums["is_all_shadow"]:
        yield _saving(sums["share"] or 0, sums["saved_dollars"], sums["saved_tokens"])
    if sums["shadow_share"] is not None:
        yield f"would have {_saving(sums['shadow_share'], sums['shadow_dollars'])}"


def _saving(share: float, saved: float | None, saved_tokens: int | None = None) -> str:
    verb = "lost" if is_loss(share if saved is None else saved) else "saved"
    if saved is not None:
        return f"{verb} {dollars(abs(saved))} ({abs(share):.0%})"
    if saved_tokens is None:
        return f"{verb} {abs(share):.0%}"
    # Fewer tokens may still cost more, if fewer of them come from the cache.
    return f"{verb} {abs(share):.0%} ({abs(saved_tokens):,} {'more' if saved_tokens < 0 else 'fewer'} tokens)"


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
