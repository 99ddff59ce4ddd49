"""Whom a request was meant for, by the look of its key and its path."""

import re
from collections.abc import Mapping

from yarl import URL

from tierwise.common.scope import credentials
from tierwise.upstream import urls
from tierwise_core.apis.api import Api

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
_CLAUDE_SIGN_IN = "sk-ant-oat"
_SIGN_IN_HEADERS = ("chatgpt-account-id", "copilot-integration-id")
_SIGN_IN_UPSTREAM = re.compile(r"/backend-api(/|$)|[/.](chatgpt|githubcopilot)\.com(/|$)")


def sign_of_another(api: Api, path: str, headers: Mapping[str, str]) -> str | None:
    """Names what shows that a request was not meant for its API's own vendor, if anything does."""
    keys = credentials(headers)
    for issuer in map(_issuer, keys):
        if issuer and not _is_vendor_of(api, issuer):
            return f"its key looks like one for {issuer}"
    if keys and not (headers.get("authorization") or headers.get("x-api-key")):
        return "its key is sent as other vendors take theirs"
    if _OTHERS_PATH.search(path) or _has_prefix(api, path):
        return "its path is another vendor's"
    return None


def has_unknown_key(headers: Mapping[str, str]) -> bool:
    return not all(map(_issuer, credentials(headers)))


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


def _is_vendor_of(api: Api, domain: str) -> bool:
    host = URL(api.vendor).host or ""
    return host.endswith(f".{domain}")


def _has_prefix(api: Api, path: str) -> bool:
    """Says whether a model's route ends a path that has more than the version before it."""
    if urls.endpoint("POST", path) is None:
        return False
    plain = urls.without_subroute(api, path).removesuffix("/")
    return plain.removeprefix("/v1") != api.path
