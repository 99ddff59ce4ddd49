"""Checks for what Bedrock and Vertex need of a proxy, if the settings or the environment show that one is used."""

import os
import re
from collections.abc import Iterator
from typing import Literal

from yarl import URL

from tierwise.commands.checkup.clients import is_ours
from tierwise.commands.checkup.findings import Finding, fault, ok, warning
from tierwise.commands.checkup.installation import is_installed
from tierwise.commands.launch import clouds
from tierwise.settings import Settings

Cloud = Literal["Bedrock", "Vertex AI"]

_HOSTS: dict[Cloud, re.Pattern[str]] = {
    "Bedrock": re.compile(r"(^|\.)bedrock-(runtime|mantle)[\w.-]*\.(amazonaws\.com|api\.aws)$"),
    "Vertex AI": re.compile(r"(^|-)aiplatform\.[\w.]*googleapis\.com$"),
}
_VARIABLES: dict[Cloud, tuple[str, ...]] = {
    "Bedrock": clouds.BEDROCK_VARIABLES,
    "Vertex AI": (clouds.CLAUDE_ON_VERTEX, clouds.GEMINI_ON_VERTEX),
}
_ONE_TENANT = "Use --single-user, or trust_tenant_header behind a gateway that names the tenant."


def cloud_at(base: str) -> Cloud | None:
    host = URL(base).host or ""
    return next((cloud for cloud, pattern in _HOSTS.items() if pattern.search(host)), None)


def check(settings: Settings) -> Iterator[Finding]:
    keeps_tenants = settings.single_user or settings.trust_tenant_header
    if _is_used("Vertex AI", settings) and not keeps_tenants:
        yield warning("Vertex AI", "its tokens change hourly, and each starts a new conversation", _ONE_TENANT)
    if not settings.sigv4 and not _is_used("Bedrock", settings):
        return
    yield _signing(settings)
    if not settings.upstream and not settings.routes:
        remedy = "Set the upstream to https://bedrock-runtime.REGION.amazonaws.com."
        yield fault("Bedrock", "its requests name no region, so there is nowhere to send them", remedy)
    if os.environ.get(clouds.BEDROCK_KEY) and _is_pointed_without_tls(clouds.BOTO3, settings):
        remedy = f"Put TLS in front of the proxy, or set sigv4 and unset {clouds.BEDROCK_KEY}."
        yield warning("Bedrock", "boto3 sends an API key only over HTTPS", remedy)
    names_profiles = any(entry.startswith("aws-profile:") for listed in settings.tenants.values() for entry in listed)
    if not keeps_tenants and not names_profiles:
        text = "short-term keys and temporary credentials change, and each starts a new conversation"
        yield warning("Bedrock", text, _ONE_TENANT)


def _signing(settings: Settings) -> Finding:
    if not settings.sigv4:
        remedy = f"Set TIERWISE_SIGV4=1, or give each client an API key in {clouds.BEDROCK_KEY}."
        return warning("Bedrock", "a request with an AWS signature, which is the SDKs' default, is refused", remedy)
    if not is_installed("botocore"):
        return fault("Bedrock", "sigv4 needs botocore", "Run pip install 'tierwise[aws]'.")
    return ok("Bedrock", "signatures are checked and made again; the credentials were not tried")


def _is_used(cloud: Cloud, settings: Settings) -> bool:
    """Says whether clients reach a cloud through us with credentials of their own."""
    bases = [settings.upstream, *(route.upstream for route in settings.routes if not route.holds_key)]
    if any(cloud_at(base) == cloud for base in bases if base):
        return True
    return any(is_ours(os.environ.get(name), settings) for name in _VARIABLES[cloud])


def _is_pointed_without_tls(name: str, settings: Settings) -> bool:
    base = os.environ.get(name, "")
    return base.startswith("http:") and is_ours(base, settings)
