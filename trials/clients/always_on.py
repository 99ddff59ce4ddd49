"""python -m trials.clients.always_on

Goes as a new user from `tierwise install` to `uninstall`, in a scratch home and with a stand-in for systemd.
"""

import argparse
import os
import shlex
import sys
import tempfile
from pathlib import Path

from tests.service import manager
from tierwise.simulator import Simulator
from trials import rig
from trials.clients import codex_items
from trials.clients.__main__ import BUDGET, install_agents, run_patiently
from trials.clients.recipes import NO_LOOKUPS, RECIPES
from trials.clients.task import DONE, Task

CLIENTS = ("claude", "codex")


def main() -> None:
    parser = argparse.ArgumentParser(description="Run Claude Code and Codex through `tierwise install`.")
    parser.add_argument("--npm", type=Path, help="A folder whose node_modules has the agents. Default: install them.")
    agents = (parser.parse_args().npm or install_agents()).absolute() / "node_modules/.bin"
    # The second server stands in as the HTTP proxy, so that traffic which no setting turned off stays on loopback.
    with tempfile.TemporaryDirectory() as folder, Simulator() as provider, Simulator() as elsewhere:
        scratch = Path(folder).resolve()
        env = {"HOME": str(scratch / "home"), "PATH": os.pathsep.join([str(scratch), str(agents), os.environ["PATH"]])}
        env |= {name: os.environ[name] for name in ["PYTHONPATH"] if name in os.environ}
        env |= dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY"], elsewhere.url) | {"NO_PROXY": rig.HOST} | NO_LOOKUPS
        set_up(scratch)
        try:
            attempt(scratch, env, provider)
        finally:
            manager.stop(scratch / "running")


def set_up(scratch: Path) -> None:
    for path, text in RECIPES["codex"].home.items():
        (scratch / "home" / path).parent.mkdir(parents=True)
        (scratch / "home" / path).write_text(text)
    stand_in = scratch / ("launchctl" if sys.platform == "darwin" else "systemctl")
    stand_in.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, manager.__file__, str(scratch)])} "$@"\n')
    stand_in.chmod(0o755)


def attempt(scratch: Path, env: dict[str, str], provider: Simulator) -> None:
    def tierwise(*words: str) -> str:
        ran = run_patiently([rig.TIERWISE, *words], scratch, env)
        print(f"$ tierwise {' '.join(words)}\n{ran.stdout}{ran.stderr}", flush=True)
        rig.require(ran.returncode == 0, f"{words[0]} ended with status {ran.returncode}")
        return ran.stdout

    home = scratch / "home"
    before = {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}
    tierwise("install", "--yes", f"--upstream={provider.url}", f"--port={rig.free_port()}", f"--budget={BUDGET}")
    for name in CLIENTS:
        work_through(name, scratch / f"work-{name}", env, provider)
    rig.require("Claude Code, Codex" in tierwise("status"), "a client does not go through the service")
    tierwise("stats")
    tierwise("uninstall", "--delete-archive")

    rig.require(all(path.read_bytes().count(rig.HOST.encode()) == 0 for path in before), "an address was left")
    changed = [str(path) for path, raw in before.items() if path.read_bytes() != raw]
    print(f"The home now has {', '.join(sorted(os.listdir(home)))}. The clients changed: {changed or 'no settings'}.")
    left = [*home.rglob("*tierwise*"), *home.glob(".claude/settings.json"), *home.glob(".config/systemd")]
    rig.require(not left, f"these were left behind: {left}")


def work_through(name: str, work: Path, env: dict[str, str], provider: Simulator) -> None:
    """Starts a client by itself, so that only its settings can lead it to the provider."""
    recipe = RECIPES[name]
    task = Task(work, recipe.read, None)
    provider.flavour = recipe.flavour
    provider.improvise = lambda request: codex_items.respell(provider, request, task.reply(request))
    ran = run_patiently(recipe.command, work, env | dict(recipe.env))
    rig.require(DONE in ran.stdout, f"{name} did not finish the task: {ran.stdout[-500:]}{ran.stderr[-500:]}")
    print(f"{name}: {task.files_read} tool calls\n", flush=True)


if __name__ == "__main__":
    main()
