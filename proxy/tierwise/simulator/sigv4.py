"""Checks AWS's Signature Version 4, as Bedrock does. It is written from the specification, and uses no SDK."""

import hashlib
import hmac
import re
import time
from dataclasses import dataclass
from datetime import datetime
from urllib.parse import parse_qsl, quote

from tierwise.simulator.record import Request

_ALGORITHM = "AWS4-HMAC-SHA256"
_AUTHORIZATION = re.compile(rf"{_ALGORITHM} Credential=([^/]+)/(\S+), ?SignedHeaders=(\S+), ?Signature=(\w+)")
_MOST_SKEW = 300  # seconds


@dataclass(frozen=True)
class AwsUser:
    key_id: str
    secret: str
    token: str | None = None


@dataclass(frozen=True)
class AwsAccount:
    """Who may call, and what they must sign for."""

    users: tuple[AwsUser, ...]
    region: str = "us-east-1"
    service: str = "bedrock"

    def complaint(self, request: Request) -> str | None:
        found = _AUTHORIZATION.fullmatch(request.headers.get("authorization", ""))
        if not found:
            return "Missing Authentication Token"
        key_id, scope, names, signature = found.groups()
        user = next((user for user in self.users if user.key_id == key_id), None)
        if user is None or user.token != request.headers.get("x-amz-security-token"):
            return "The security token included in the request is invalid."
        timestamp = request.headers["x-amz-date"]
        if abs(time.time() - datetime.fromisoformat(timestamp).timestamp()) > _MOST_SKEW:
            return "Signature expired."
        if scope != f"{timestamp[:8]}/{self.region}/{self.service}/aws4_request":
            return "Credential should be scoped to a valid region and service."
        if "host" not in names.split(";"):
            return "'Host' must be a 'SignedHeader' in the AWS Authorization."

        text = "\n".join([_ALGORITHM, timestamp, scope, _hashed(_canonical(request, names))])
        key = f"AWS4{user.secret}".encode()
        for part in (*scope.split("/"), text):
            key = hmac.digest(key, part.encode(), "sha256")
        if key.hex() != signature:
            return "The request signature we calculated does not match the signature you provided."
        return None


def _canonical(request: Request, names: str) -> bytes:
    """The path is encoded a second time, as for every service but S3."""
    pairs = parse_qsl(request.query, keep_blank_values=True)
    parameters = sorted((quote(name, safe=""), quote(value, safe="")) for name, value in pairs)
    lines = [request.method, quote(request.path), "&".join(map("=".join, parameters))]
    for name in names.split(";"):
        values = [" ".join(value.split()) for each, value in request.headers.items() if each.lower() == name]
        lines.append(f"{name}:{','.join(values)}")
    lines += ["", names, _hashed(request.raw)]
    return "\n".join(lines).encode()


def _hashed(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
