"""Other proxies, each in a venv of its own (`make benchmark-peers`). Read a peer's settings anew when its pin moves."""

import json
from functools import partial
from pathlib import Path

from benchmarks.rig.servers import KEY, Launch, Place, Recipe
from benchmarks.rig.talks import MODEL
from tierwise.settings import Settings

_LITELLM_SWITCHES = (
    "LITELLM_TELEMETRY_DISABLED",
    "LITELLM_LOCAL_MODEL_COST_MAP",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS",
    "LITELLM_LOCAL_BLOG_POSTS",
    "LITELLM_LOCAL_POLICY_TEMPLATES",
    "HF_HUB_OFFLINE",
)


def _cliffcompaction(program: Path, place: Place) -> Launch:
    """It has no telemetry and downloads nothing. It compacts at our default budget."""
    upstreams = ["--openai-upstream", place.upstream, "--anthropic-upstream", place.upstream]
    flags = ["--host", "127.0.0.1", "--port", place.port, "--threshold", Settings.model_fields["budget"].default]
    return Launch([program, "serve", *flags, *upstreams], probe="/__cliff__/status")


def _litellm(program: Path, place: Place) -> Launch:
    route = {"model": f"openai/{MODEL}", "api_base": f"{place.upstream}/v1", "api_key": KEY}
    route["extra_headers"] = {"x-client": "1"}
    config = place.directory / "litellm.yaml"
    config.write_text(json.dumps({"model_list": [{"model_name": MODEL, "litellm_params": route}]}))
    environment = dict.fromkeys(_LITELLM_SWITCHES, "true") | {"LITELLM_MODE": "PRODUCTION", "LITELLM_MASTER_KEY": KEY}
    flags = ["--host", "127.0.0.1", "--port", place.port, "--num_workers", 1, "--config", config]
    return Launch([program, *flags], environment, "/health/liveliness")


_PEERS = {"CliffCompaction": ("cliff", _cliffcompaction), "LiteLLM": ("litellm", _litellm)}


def installed(directory: Path) -> dict[str, Recipe]:
    found = {}
    for name, (command, recipe) in _PEERS.items():
        program = directory.absolute() / name.lower() / "bin" / command
        if program.exists():
            found[name] = partial(recipe, program)
        else:
            print(f"Skipping {name}: there is no {program}. `make benchmark-peers` installs it.")
    return found
