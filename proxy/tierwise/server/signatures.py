"""Decides what becomes of a request that is signed with AWS credentials."""

import importlib.util
import time
from collections.abc import Callable

from tierwise.common.errors import Rejected
from tierwise.server.client import Client
from tierwise.settings import Settings
from tierwise.upstream.sigv4 import claims
from tierwise.upstream.sigv4.keyring import Keyring
from tierwise.upstream.sigv4.signer import Message, Signer

_CAUSE = "This request is signed with AWS credentials (SigV4), and AWS refuses a signature that was made for a proxy."
_USE_API_KEY = "Or give the client a Bedrock API key, in AWS_BEARER_TOKEN_BEDROCK (boto3 needs HTTPS for that)."
_TURN_ON = "Start Tierwise with TIERWISE_SIGV4=1 and the client's credentials, so that it checks and signs again."
_INSTALL = "To sign again, Tierwise needs botocore: pip install 'tierwise[aws]'."
_UNKNOWN_KEY = (
    "The request is signed with AWS credentials that Tierwise doesn't hold. Give both the same ones: for a role or"
    " single sign-on, those that `aws configure export-credentials --format env` prints."
)
_MISMATCH = (
    "Tierwise checked the request's signature, and it doesn't match. The client's secret key or session token differs"
    " from the proxy's, or something on the way changed the host, path, headers or body."
)


class Signatures:
    def __init__(self, settings: Settings, clock: Callable[[], float]) -> None:
        self._keyring = Keyring(settings.sigv4_profiles, clock)
        self._obstacle = _obstacle(settings)

    def refusal(self, client: Client) -> Rejected | None:
        """Returns the error that names the remedies, if the request is signed and we can't sign it again."""
        if self._obstacle and claims.is_signed(client.headers, client.query):
            return Rejected(403, f"{_CAUSE} {self._obstacle} {_USE_API_KEY}")
        return None

    async def check(self, client: Client) -> Signer | None:
        """Returns who signs for a caller, or None for a request with no signature. Raises Rejected for all others."""
        if not claims.is_signed(client.headers, client.query):
            return None
        assert not self._obstacle
        claim = claims.claim_in(client.headers, time.time())  # the clock that botocore signs by
        key = await self._keyring.find(claim.key_id)
        if key is None:
            raise Rejected(403, f"{_UNKNOWN_KEY} {_USE_API_KEY}")
        message = Message(client.method, client.whole_path, client.query, client.header_list, await client.read())
        signer = await Signer.checked(key, claim, message)
        if signer is None:
            raise Rejected(403, _MISMATCH)
        return signer


def _obstacle(settings: Settings) -> str | None:
    """Names the remedy for what keeps us from signing, if anything does."""
    if not settings.sigv4:
        return _TURN_ON
    return None if importlib.util.find_spec("botocore") else _INSTALL
