"""Whom a request was meant for, by the look of its key and its path."""

import re
from collections.abc import Mapping

from yarl import URL

from tierwise.common.errors import Rejected
from tierwise.common.scope import credentials

REMEDY = "Start Tierwise with --upstream, set to the base URL that the app used before."

_FOR_GATEWAY = "For a gateway, export ANTHROPIC_BASE_URL and start Claude Code with `tierwise run -- claude`."

_CLAUDE_CODE = "claude-cli/"
_KEYS = {  # how each vendor's keys begin, by its domain
    "anthropic.com": r"sk-ant-",
    "openai.com": r"sk-(proj|svcacct|admin|None)-|sk-\w+T3BlbkFJ",
    "amazonaws.com": r"ABSK|bedrock-api-key-|AWS4-HMAC-",
    "cerebras.ai": r"csk-",
    "databricks.com": r"dapi[0-9a-f]{32}",
    "deepseek.com": r"sk-[0-9a-f]{32}$",
    "fireworks.ai": r"fw_",
    "github.com": r"gh[opsu]_|github_pat_|tid=",
    "googleapis.com": r"AIza|ya29\.",
    "groq.com": r"gsk_",
    "huggingface.co": r"hf_",
    "nvidia.com": r"nvapi-",
    "openrouter.ai": r"sk-or-",
    "perplexity.ai": r"pplx-",
    "together.xyz": r"tgp_",
    "vercel.sh": r"vck_",
    "x.ai": r"xai-",
}
_KEY_PATTERNS = {domain: re.compile(start) for domain, start in _KEYS.items()}
_OTHERS_PATH = re.compile(
    r"^/(v1(alpha|beta)\w*|v[2-9]\w*|openai|anthropic|backend-api|serving-endpoints|inference|compatible-mode)/"
    r"|^/api/(v\d|paas|coding|chat|generate|embed|tags|show|version)"
    r"|^/(model|deployments)/"
    r"|^/v1/(projects/[^/]+/locations|publishers)/"
    r"|:(stream)?(generateContent|embedContent|countTokens|rawPredict)$",
    re.IGNORECASE,
)
_EXPIRING = ("ya29.", "bedrock-api-key-", "eyJ")  # how tokens begin at Google, at Bedrock, and as a JWT
_CLAUDE_SIGN_IN = "sk-ant-oat"
_SIGN_IN_HEADERS = ("chatgpt-account-id", "copilot-integration-id")
_SIGN_IN_UPSTREAM = re.compile(r"/backend-api(/|$)|/v1internal:|[/.](chatgpt|githubcopilot)\.com(/|$)")


def check_key(base: str, headers: Mapping[str, str]) -> None:
    """Raises Rejected if a request's key shows that it was not meant for the base URL that we have guessed."""
    host = URL(base).host or ""
    for issuer in map(_issuer, credentials(headers)):
        if issuer and not host.endswith(f".{issuer}"):
            raise doubt(base, f"its key looks like one for {issuer}")


def check_manner(base: str, path: str, headers: Mapping[str, str]) -> None:
    """Does the same by the signs that neither OpenAI's clients nor Anthropic's ever show."""
    if credentials(headers) and not (headers.get("authorization") or headers.get("x-api-key")):
        raise doubt(base, "its key is sent as other vendors take theirs")
    if _OTHERS_PATH.search(path):
        raise doubt(base, "its path is another vendor's")
    # Once Claude Code's settings name us, they outrank the gateway that a shell exports along with such a key.
    if headers.get("user-agent", "").startswith(_CLAUDE_CODE) and has_unknown_key(headers):
        raise Rejected(400, f"The request was not sent to {base}, since its key is not Anthropic's. {_FOR_GATEWAY}")


def doubt(place: str, sign: str) -> Rejected:
    return Rejected(400, f"The request was not sent to {place}, since {sign}. {REMEDY}")


def has_unknown_key(headers: Mapping[str, str]) -> bool:
    return not all(map(_issuer, credentials(headers)))


def has_expiring_token(headers: Mapping[str, str]) -> bool:
    return "x-amz-security-token" in headers or any(key.startswith(_EXPIRING) for key in credentials(headers))


def is_hosted(upstream: str) -> bool:
    """Says whether an upstream is a vendor's, and so surely wants a key."""
    host = URL(upstream).host or ""
    return any(f".{host}".endswith(f".{domain}") for domain in _KEYS)


def is_subscription(upstream: str, path: str, headers: Mapping[str, str]) -> bool:
    """Says whether a request is paid for by a person's plan, whose token is meant for the vendor's own apps."""
    if any(name in headers for name in _SIGN_IN_HEADERS) or "oauth-" in headers.get("anthropic-beta", ""):
        return True
    if any(key.startswith(_CLAUDE_SIGN_IN) for key in credentials(headers)):
        return True
    return _SIGN_IN_UPSTREAM.search(upstream + path) is not None


def _issuer(key: str) -> str | None:
    for domain, pattern in _KEY_PATTERNS.items():
        if pattern.match(key):
            return domain
    return None
