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


def point_sdks(invocation: Invocation) -> None:
    _redirect(invocation, GEMINI)
    _redirect(invocation, CLAUDE_ON_VERTEX, "/v1")
    _gemini_on_vertex(invocation)
    _bedrock(invocation)
    has_gemini_key = invocation.variable("GEMINI_API_KEY") or invocation.variable("GOOGLE_API_KEY")
    if invocation.upstream and has_gemini_key:
        invocation.notes.append(f"--upstream is for OpenAI's and Anthropic's SDKs. Google's goes by {GEMINI}.")


def _redirect(invocation: Invocation, name: str, suffix: str = "") -> None:
    base = invocation.variable(name)
    if base or not invocation.is_left_to((name,), Path(".env")):
        invocation.env[name] = invocation.straight_to(base) + suffix


def _gemini_on_vertex(invocation: Invocation) -> None:
    """Points google-genai, which changes its ways behind a base URL.

    It no longer finds the project from the credentials. Unless the URL ends in Google's domain, it also forgets the
    project of the environment, and sends neither a path nor a token.
    """
    base = invocation.variable(GEMINI_ON_VERTEX)
    if base:
        _redirect(invocation, GEMINI_ON_VERTEX, VERTEX_PREFIX if base.endswith(_GOOGLES_DOMAIN) else "")
    elif invocation.variable("GOOGLE_CLOUD_PROJECT"):
        _redirect(invocation, GEMINI_ON_VERTEX, VERTEX_PREFIX)
    elif invocation.variable("GOOGLE_GENAI_USE_VERTEXAI") or invocation.variable("GOOGLE_GENAI_USE_ENTERPRISE"):
        invocation.notes.append("Gemini on Vertex is left alone. Export GOOGLE_CLOUD_PROJECT to use the proxy.")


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
