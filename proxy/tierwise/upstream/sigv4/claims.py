"""What a signed request says of itself, and all that can be checked of that without a secret."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from tierwise.common.errors import Rejected

_SERVICES = ("bedrock", "bedrock-mantle", "aws-external-anthropic")
_MOST_SKEW_MINUTES = 5  # as at AWS
_AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 +Credential=(?P<key_id>[^/ ,]{1,128})/(?P<day>[0-9]{8})"
    r"/(?P<region>[a-z0-9-]{1,64})/(?P<service>[a-z0-9-]{1,64})/aws4_request"
    r", *SignedHeaders=(?P<names>[^ ,]+)"
    r", *Signature=(?P<signature>[0-9a-f]{64})"
)
_TIMESTAMP = re.compile(r"[0-9]{8}T[0-9]{6}Z")
_PRESIGNED = re.compile(r"(^|&)X-Amz-Signature=")


class Claim(NamedTuple):
    key_id: str
    region: str
    service: str
    timestamp: str
    header_names: frozenset[str]  # those that the signature covers
    signature: str
    session_token: str


def is_signed(headers: Mapping[str, str], query: str = "") -> bool:
    return headers.get("authorization", "").startswith("AWS4-") or _PRESIGNED.search(query) is not None


def claim_in(headers: Mapping[str, str], now: float) -> Claim:
    """Reads a request's signature. Raises Rejected if no secret could make it acceptable."""
    found = _AUTHORIZATION.fullmatch(headers.get("authorization", ""))
    if not found:
        raise Rejected(403, "Tierwise can check only a well-formed AWS4-HMAC-SHA256 signature in Authorization.")
    if found["service"] not in _SERVICES:
        raise Rejected(403, f"Tierwise signs only for these services of AWS: {', '.join(_SERVICES)}.")
    names = frozenset(found["names"].split(";"))
    if not names >= {"host", "x-amz-date"}:
        raise Rejected(403, "The signature must cover the headers Host and X-Amz-Date.")
    if not names <= headers.keys():
        raise Rejected(403, "A header that the signature covers is missing. Something on the way may have dropped it.")
    if "UNSIGNED-PAYLOAD" in headers.get("x-amz-content-sha256", ""):
        raise Rejected(403, "The signature must cover the body, so turn the client's payload signing on.")

    timestamp = headers["x-amz-date"]
    if not timestamp.startswith(found["day"]) or not _is_recent(timestamp, now):
        raise Rejected(403, f"Signature expired: its date must be within {_MOST_SKEW_MINUTES} minutes of our clock.")
    return Claim(
        key_id=found["key_id"],
        region=found["region"],
        service=found["service"],
        timestamp=timestamp,
        header_names=names,
        signature=found["signature"],
        session_token=headers.get("x-amz-security-token", ""),
    )


def _is_recent(timestamp: str, now: float) -> bool:
    if not _TIMESTAMP.fullmatch(timestamp):
        return False
    try:
        signed = datetime.fromisoformat(timestamp).timestamp()
    except ValueError:
        return False
    return abs(now - signed) <= _MOST_SKEW_MINUTES * 60
