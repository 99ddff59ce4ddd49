"""Pointing the SDKs of Google and of the clouds at a proxy.

A program may use one of them beside the API that the settings' upstream is for. So their requests go straight to
where they would have gone, whatever the settings say.
"""

from pathlib import Path

from tierwise.commands.launch.invocation import Invocation
from tierwise.common.identity import VERTEX_PREFIX

GEMINI = "GOOGLE_GEMINI_BASE_URL"
GEMINI_ON_VERTEX = "GOOGLE_VERTEX_BASE_URL"
CLAUDE_ON_VERTEX = "ANTHROPIC_VERTEX_BASE_URL"
CLAUDE_ON_BEDROCK = "ANTHROPIC_BEDROCK_BASE_URL"
CLAUDE_ON_MANTLE = "ANTHROPIC_BEDROCK_MANTLE_BASE_URL"
BOTO3 = "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"  # for this one service, so that its others never meet the proxy
BEDROCK_VARIABLES = (BOTO3, CLAUDE_ON_BEDROCK, CLAUDE_ON_MANTLE)
BEDROCK_KEY = "AWS_BEARER_TOKEN_BEDROCK"
SIGNATURE_REMEDY = f"A proxy breaks its AWS signature: set TIERWISE_SIGV4=1, or {BEDROCK_KEY}."

_GOOGLES_DOMAIN = ".googleapis.com"
_VERTEX_SWITCHES = ("GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_ENTERPRISE")


def point_sdks(invocation: Invocation) -> None:
    has_address = invocation.variable(GEMINI)
    _google_genai(invocation)
    _redirect(invocation, CLAUDE_ON_VERTEX, "/v1")
    _bedrock(invocation)
    if invocation.upstream and _has_gemini_key(invocation) and not has_address:
        invocation.notes.append(f"--upstream is for OpenAI's and Anthropic's SDKs. Google's goes by {GEMINI}.")


def _redirect(invocation: Invocation, name: str, suffix: str = "") -> None:
    base = invocation.variable(name)
    if base or not invocation.is_left_to((name,), Path(".env")):
        invocation.env[name] = invocation.straight_to(base) + suffix


def _google_genai(invocation: Invocation) -> None:
    """Points google-genai, which on Vertex no longer finds the project from the credentials behind a base URL.

    It reads its variable for Vertex only if the program's code chooses Vertex, and the other if the environment does.
    """
    has_project = invocation.variable("GOOGLE_CLOUD_PROJECT")
    chooses_vertex = any(invocation.env.get(name, "").lower() in ("1", "true") for name in _VERTEX_SWITCHES)
    needs_project = {GEMINI: chooses_vertex and not _has_gemini_key(invocation), GEMINI_ON_VERTEX: True}
    for name, is_needed in needs_project.items():
        base = invocation.variable(name)
        if base or has_project or not is_needed:
            _redirect(invocation, name, ending_for_google(base))
        elif name == GEMINI:
            invocation.notes.append("Gemini on Vertex is left alone. Export GOOGLE_CLOUD_PROJECT to use the proxy.")


def ending_for_google(base: str | None) -> str:
    """At a URL that doesn't end in Google's domain, google-genai sends Vertex neither a path nor a token."""
    return VERTEX_PREFIX if base is None or base.endswith(_GOOGLES_DOMAIN) else ""


def _has_gemini_key(invocation: Invocation) -> bool:
    return bool(invocation.variable("GEMINI_API_KEY") or invocation.variable("GOOGLE_API_KEY"))


def _bedrock(invocation: Invocation) -> None:
    """Changes only the variables that are set, since a program may name its region in its code."""
    given = [name for name in BEDROCK_VARIABLES if invocation.variable(name)]
    has_key = invocation.variable(BEDROCK_KEY)
    if not has_key and not invocation.signs_for_aws:
        if given:
            invocation.notes.append(f"Bedrock is left alone. {SIGNATURE_REMEDY}")
        return
    if not given:
        remedy = f"Export its address as {BOTO3} or {CLAUDE_ON_BEDROCK}."
        invocation.notes.append(f"Bedrock is left alone, since only the program knows its region. {remedy}")
    for name in given:
        if name == BOTO3 and has_key and invocation.env[name].startswith("https:"):
            remedy = f"To use the proxy, unset {BEDROCK_KEY} and set TIERWISE_SIGV4=1."
            invocation.notes.append(f"boto3 is left alone, since it sends an API key only over HTTPS. {remedy}")
        else:
            _redirect(invocation, name)
