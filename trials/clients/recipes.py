"""How each client is started: with a dummy key, and with all traffic off but that to the model."""

import json
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tierwise.commands.launch import clouds
from tierwise.commands.launch.claude import SWITCHES
from tierwise.simulator import Call, Flavour, flavours
from tierwise.simulator.sigv4 import AwsUser
from trials.clients import codex_items
from trials.clients.errands import TOOL, Depot
from trials.clients.task import PROMPT

KEY = "sk-dummy"
AWS_USER = AwsUser("AKIDDUMMY", "dummy")
PROGRAMS = Path(__file__).with_name("programs")
SERVER = {"command": sys.executable, "args": [str(PROGRAMS / "depot.py")]}

NO_LOOKUPS = {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true", "METADATA_SERVER_DETECTION": "none"}
"""So that no cloud's SDK asks the network for credentials."""
ADDRESSES = dict.fromkeys((clouds.CLAUDE_ON_VERTEX, clouds.BOTO3), "")
ADDRESSES |= dict.fromkeys((clouds.GEMINI, clouds.GEMINI_ON_VERTEX), "/like.googleapis.com")
"""The variables that --upstream does not cover, each with what follows the provider's URL in it."""


@dataclass(frozen=True)
class Recipe:
    command: list[str]
    read: Callable[[Path], Call]
    flavour: Flavour
    env: Mapping[str, str] = field(default_factory=dict)
    home: Mapping[str, str] = field(default_factory=dict)
    """Files for the scratch home directory."""
    depot: Depot | None = None
    """Set if the client has the MCP server."""
    sends: str = ""
    """What shows, in the path or the body of a request to the provider, that the client used the API that is meant."""


def _claude(model: str) -> Recipe:
    off = ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL"]
    off += ["DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING", "DISABLE_AUTOUPDATER", "DISABLE_GROWTHBOOK"]
    return Recipe(
        ["claude", "-p", PROMPT, "--model", model, "--allowedTools", "Read"],
        lambda path: Call("Read", {"file_path": str(path)}),
        flavours.ANTHROPIC_BOUND_THINKING,
        {"ANTHROPIC_API_KEY": KEY} | dict.fromkeys(off, "1"),
    )


def _claude_on(cloud: str, model: str, env: Mapping[str, str], **fields: Any) -> Recipe:
    plain = _claude(model)
    return replace(plain, env={**plain.env, "ANTHROPIC_API_KEY": "", f"CLAUDE_CODE_USE_{cloud}": "1", **env}, **fields)


def _claude_with_mcp(plain: Recipe, env: Mapping[str, str]) -> Recipe:
    name = f"mcp__depot__{TOOL}"
    command = [*plain.command, name, "--mcp-config", json.dumps({"mcpServers": {"depot": SERVER}})]
    depot = Depot(lambda crate: Call(name, {"id": crate}), Call("ToolSearch", {"query": f"select:{name}"}))
    return replace(plain, command=command, env={**plain.env, **env}, depot=depot)


_CODEX_SETTINGS = """
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
otel = { exporter = "none", trace_exporter = "none", metrics_exporter = "none" }

[features]
apps = false
plugins = false
remote_plugin = false
tool_suggest = false
daemon_auto_start = false
workspace_dependencies = false
unbounded_connection_retries = false
"""


def _codex(model: str, read: Callable[[Path], Call]) -> Recipe:
    # The script runs nothing but `cat`, and Codex's sandbox does not start in most containers.
    command = ["codex", "exec", "--strict-config", "--skip-git-repo-check", "--sandbox", "danger-full-access"]
    command += ["--model", model, PROMPT]
    return Recipe(command, read, flavours.OPENAI, {"CODEX_API_KEY": KEY}, {".codex/config.toml": _CODEX_SETTINGS})


def _codex_with_mcp(plain: Recipe, depot: Depot) -> Recipe:
    server = SERVER | {"required": True, "default_tools_approval_mode": "approve"}
    table = "".join(f"{name} = {json.dumps(value)}\n" for name, value in server.items())
    return replace(plain, home={".codex/config.toml": f"{_CODEX_SETTINGS}\n[mcp_servers.depot]\n{table}"}, depot=depot)


def _cat(path: Path) -> Call:
    return Call("exec_command", {"cmd": f"cat {path.name}", "login": False})


def _cat_in_script(path: Path) -> Call:
    return codex_items.script(f"text((await tools.exec_command({_cat(path).arguments_json})).output);")


_DEPOT_BY_SEARCH = Depot(
    lambda crate: Call(f"mcp__depot.{TOOL}", {"id": crate}),
    Call(codex_items.TOOL_SEARCH, {"query": "weigh crate"}),
)
_DEPOT_IN_SCRIPT = Depot(lambda crate: codex_items.script(f'text(await tools.mcp__depot__{TOOL}({{id: "{crate}"}}));'))


def _program(
    file: str, model: str, flavour: Flavour, *flags: str, env: Mapping[str, str] = {}, **fields: Any
) -> Recipe:
    keys = {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY}
    off = {"LANGSMITH_TRACING": "false", "OPENAI_AGENTS_DISABLE_TRACING": "1"}
    command = ["python" if file.endswith(".py") else "node", str(PROGRAMS / file), model, PROMPT, *flags]
    return Recipe(command, lambda path: Call("read", {"path": path.name}), flavour, {**keys, **off, **env}, **fields)


def _genai(file: str, env: Mapping[str, str], sends: str) -> Recipe:
    return _program(file, _GEMINI_MODEL, flavours.GEMINI, env=env, sends=sends)


_GEMINI_SETTINGS = {
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    # Its check for loops sends a history that opens with a call, which Gemini's rules forbid.
    "model": {"disableLoopDetection": True},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
}


def _gemini_cli(model: str) -> Recipe:
    return Recipe(
        ["gemini", "--model", model, "--prompt", PROMPT],
        lambda path: Call("read_file", {"file_path": str(path)}),
        flavours.GEMINI,
        {"GEMINI_API_KEY": KEY, "GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_FORCE_FILE_STORAGE": "true"},
        {".gemini/settings.json": json.dumps(_GEMINI_SETTINGS)},
        sends=":streamGenerateContent",
    )


def _opencode(model: str) -> Recipe:
    off = ["AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "SHARE"]
    env = {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY, "npm_config_offline": "true"}
    return Recipe(
        ["opencode", "run", "--model", model, PROMPT],
        lambda path: Call("read", {"filePath": str(path)}),
        flavours.ANTHROPIC_BOUND_THINKING,
        env | {f"OPENCODE_DISABLE_{name}": "1" for name in off},
    )


def _opencode_with_mcp(plain: Recipe) -> Recipe:
    settings = {"mcp": {"depot": {"type": "local", "command": [SERVER["command"], *SERVER["args"]]}}}
    depot = Depot(lambda crate: Call(f"depot_{TOOL}", {"id": crate}))
    return replace(plain, home={".config/opencode/opencode.json": json.dumps(settings)}, depot=depot)


_CLAUDE = flavours.ANTHROPIC_BOUND_THINKING
_GEMINI_MODEL = "gemini-3.1-pro-preview"
_ON_BEDROCK = {clouds.BEDROCK_KEY: KEY, "AWS_REGION": "us-east-1"}
_SIGNING = {"AWS_ACCESS_KEY_ID": AWS_USER.key_id, "AWS_SECRET_ACCESS_KEY": AWS_USER.secret, "TIERWISE_SIGV4": "1"}
_SIGNING |= dict.fromkeys(["AWS_REGION", "AWS_DEFAULT_REGION"], "us-east-1")
_CLAUDE_ON_VERTEX = {
    "CLAUDE_CODE_SKIP_VERTEX_AUTH": "1",
    "CLOUD_ML_REGION": "global",
    "ANTHROPIC_VERTEX_PROJECT_ID": "p",
}
_GENAI_ON_VERTEX = {"GOOGLE_GENAI_USE_VERTEXAI": "true", "GOOGLE_CLOUD_PROJECT": "p", "VERTEX_TOKEN": KEY}

RECIPES = {
    "claude": _claude("claude-opus-5-6"),
    "codex": _codex("gpt-5.5", _cat),
    "codex-code-mode": _codex("gpt-6.3-astra", _cat_in_script),
    "langchain-openai": _program("with_langchain.py", "openai:gpt-5.4", flavours.OPENAI),
    "langchain-anthropic": _program("with_langchain.py", "anthropic:claude-opus-5-5", _CLAUDE),
    "agents-sdk": _program("with_agents_sdk.py", "gpt-5.4", flavours.OPENAI),
    "opencode": _opencode("anthropic/claude-opus-5-5"),
    "vercel": _program("with_vercel.cjs", "gpt-5.4", flavours.OPENAI, sends="item_reference"),
    "agents-sdk-chained": _program(
        "with_agents_sdk.py", "gpt-5.4", flavours.OPENAI, "--chain", sends="previous_response_id"
    ),
    "gemini": _gemini_cli(_GEMINI_MODEL),
    "genai": _genai("with_genai.py", {"GEMINI_API_KEY": KEY}, ":streamGenerateContent"),
    "genai-vertex": _genai("with_genai.py", _GENAI_ON_VERTEX, "/projects/p/locations/global/"),
    "adk": _genai("with_adk.py", {"GEMINI_API_KEY": KEY}, ":generateContent"),
    "boto3": _program(
        "with_boto3.py",
        "us.anthropic.claude-opus-5-5",
        _CLAUDE,
        env=_SIGNING,
        sends="/converse-stream",
    ),
    "claude-bedrock": _claude_on(
        "BEDROCK", "us.anthropic.claude-opus-5-5", _ON_BEDROCK, sends="/invoke-with-response-stream"
    ),
    "claude-bedrock-signed": _claude_on(
        "BEDROCK", "us.anthropic.claude-opus-5-5", _SIGNING, sends="/invoke-with-response-stream"
    ),
    "claude-vertex": _claude_on("VERTEX", "claude-opus-5-5", _CLAUDE_ON_VERTEX, sends=":streamRawPredict"),
}
RECIPES |= {
    "claude-mcp": _claude_with_mcp(RECIPES["claude"], {}),
    # `run` sets these only in front of Anthropic, which the simulator is not.
    "claude-mcp-restored": _claude_with_mcp(RECIPES["claude"], {each.variable: each.value for each in SWITCHES}),
    "codex-mcp": _codex_with_mcp(RECIPES["codex"], _DEPOT_BY_SEARCH),
    "codex-code-mode-mcp": _codex_with_mcp(RECIPES["codex-code-mode"], _DEPOT_IN_SCRIPT),
    "opencode-mcp": _opencode_with_mcp(RECIPES["opencode"]),
}
