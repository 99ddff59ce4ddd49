"""Checks a caller's signature and makes new ones, both with botocore."""

import asyncio
import hmac
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeVar
from urllib.parse import parse_qsl

from yarl import URL

from tierwise.upstream.http import forwardable, in_utf8
from tierwise.upstream.sigv4.claims import Claim
from tierwise.upstream.sigv4.keyring import AwsKey
from tierwise.upstream.target import HeaderList

SIGNATURE_HEADERS = ("authorization", "x-amz-date", "x-amz-security-token", "x-amz-content-sha256")
_NEVER_SIGNED_AGAIN = (*SIGNATURE_HEADERS, "accept-encoding", "content-length", "date")  # they change on the way
_QUICK_BYTES = 2**20  # hashing this much is brief enough for the event loop

logging.getLogger("botocore").setLevel(logging.WARNING)  # its debug lines hold session tokens

T = TypeVar("T")


class Message(NamedTuple):
    """The parts of a request that a signature covers. The path and the query are as on the wire."""

    method: str
    path: str
    query: str
    headers: HeaderList
    body: bytes


@dataclass(frozen=True, repr=False)
class Signer:
    """Signs for one caller, with its own credentials, service and region. Get one only from `checked`."""

    key: AwsKey
    _claim: Claim

    @classmethod
    async def checked(cls, key: AwsKey, claim: Claim, message: Message) -> Self | None:
        """Returns a signer if the message was signed with this key."""
        signer = cls(key, claim)
        expected = await _without_stalling(signer._expected_signature, message)
        has_signature = hmac.compare_digest(expected, claim.signature)
        has_token = hmac.compare_digest((key.token or "").encode(), claim.session_token.encode())
        return signer if has_signature and has_token else None

    async def signed(self, method: str, url: URL, headers: HeaderList, body: bytes) -> HeaderList:
        """Returns the headers with a new signature, which covers no header that the caller's did not."""
        kept = [(name, value) for name, value in headers if name not in SIGNATURE_HEADERS]
        if not any(name == "authorization" for name, _ in headers):  # the caller's credentials are not to go there
            return kept
        sent = forwardable(kept, *_NEVER_SIGNED_AGAIN)
        covered = [(name, value) for name, value in sent if name in self._claim.header_names]
        covered.append(("host", url.host_port_subcomponent or ""))
        message = Message(method, url.raw_path, url.raw_query_string, covered, body)
        return kept + await _without_stalling(self._signature_headers, message)

    def _expected_signature(self, message: Message) -> str:
        """Signs the headers that the caller chose, and the body itself, whatever a header says of its hash."""
        covered = [(name, in_utf8(value)) for name, value in message.headers if name in self._claim.header_names]
        request = _aws_request(message._replace(headers=covered))
        request.context["timestamp"] = self._claim.timestamp
        auth = self._auth()
        headers = request.headers
        auth.headers_to_sign = lambda _: headers
        request.headers = {}
        text = auth.string_to_sign(request, auth.canonical_request(request))
        signature: str = auth.signature(text, request)
        return signature

    def _signature_headers(self, message: Message) -> list[tuple[str, str]]:
        request = _aws_request(message)
        self._auth().add_auth(request)
        return [(name, request.headers[name]) for name in SIGNATURE_HEADERS if name in request.headers]

    def _auth(self) -> Any:
        from botocore.auth import SigV4Auth

        return SigV4Auth(self.key, self._claim.service, self._claim.region)


def _aws_request(message: Message) -> Any:
    from botocore.awsrequest import AWSRequest

    url = f"http://host/{message.path.removeprefix('/')}"  # the host that counts is among the headers
    parameters = parse_qsl(message.query, keep_blank_values=True)
    request = AWSRequest(message.method, url, data=message.body, params=parameters)
    for name, value in message.headers:
        request.headers.add_header(name, value)
    return request


async def _without_stalling(work: Callable[[Message], T], message: Message) -> T:
    if len(message.body) <= _QUICK_BYTES:
        return work(message)
    return await asyncio.to_thread(work, message)
