"""python -m trials.clients [NAME...]"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

from tests.support.archive import Archive
from tierwise.common import identity
from tierwise.simulator import Request, Simulator
from tierwise.simulator.envelopes import envelope_for
from tierwise.simulator.prompt import Block
from tierwise.simulator.sigv4 import AwsAccount
from trials import rig
from trials.clients import codex_items
from trials.clients.errands import AFTER_FILES, Errands
from trials.clients.recipes import ADDRESSES, AWS_USER, NO_LOOKUPS, RECIPES, Recipe
from trials.clients.task import DONE, FILES, SEARCH, Task, is_step

KEPT = rig.FILES / "clients"
PACKAGES = ["@anthropic-ai/claude-code@2.1.358", "@openai/codex@0.177.3", "opencode-ai@1.19.5"]
PACKAGES += ["@google/gemini-cli@0.72.0", "ai@6.0.347", "@ai-sdk/openai@3.0.141", "zod@4.6.7"]
LIBRARIES = ["langchain==1.7.1", "langchain-openai==1.8.11", "langchain-anthropic==1.9.3", "openai-agents==0.30.0"]
LIBRARIES += ["google-genai==3.12.0", "google-adk==2.17.1", "boto3==1.45.8"]
BUDGET = 16_000
PATIENCE_SECONDS = 300


def main() -> None:
    parser = argparse.ArgumentParser(description="Run real clients through `tierwise run`.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"Any of {', '.join(RECIPES)}. Default: all.")
    parser.add_argument("--npm", type=Path, help="A folder whose node_modules has the agents. Default: install them.")
    parser.add_argument("--venv", type=Path, help="A virtual environment with the libraries. Default: install them.")
    options = parser.parse_args()
    if unknown := set(options.names) - RECIPES.keys():
        parser.error(f"no such client: {', '.join(sorted(unknown))}")
    failed = []
    for name in options.names or RECIPES:
        recipe = RECIPES[name]
        if recipe.command[0] == "python":
            programs = (options.venv or install_libraries()) / "bin"
        else:
            programs = (options.npm or install_agents()) / "node_modules/.bin"
        # Outside the checkout, whose files and git state an agent would read into its prompt.
        with tempfile.TemporaryDirectory() as scratch:
            if faults := attempt(name, recipe, programs.absolute(), Path(scratch).resolve()):
                failed.append(f"{name}: {'; '.join(faults)}. See {KEPT / name}")
    rig.require(not failed, "\n".join(failed))


def install_agents() -> Path:
    folder = KEPT / "npm"
    if not is_installed(folder, PACKAGES):
        rig.require(shutil.which("npm"), "npm is needed to install the agents")
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["npm", "install", "--no-audit", "--no-fund", "--prefix", folder, *PACKAGES], check=True)
        (folder / "installed").write_text(" ".join(PACKAGES))
    return folder


def install_libraries() -> Path:
    folder = KEPT / "venv"
    if not is_installed(folder, LIBRARIES):
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *LIBRARIES], check=True)
        (folder / "installed").write_text(" ".join(LIBRARIES))
    return folder


def is_installed(folder: Path, packages: list[str]) -> bool:
    record = folder / "installed"
    return record.exists() and record.read_text() == " ".join(packages)


def attempt(name: str, recipe: Recipe, programs: Path, scratch: Path) -> list[str]:
    """Prints the figures, keeps the archive and the requests, and returns what went wrong."""
    home, work, kept = scratch / "home", scratch / "work", KEPT / name
    shutil.rmtree(kept, ignore_errors=True)
    kept.mkdir(parents=True)
    home.mkdir()
    for path, text in recipe.home.items():
        (home / path).parent.mkdir(parents=True, exist_ok=True)
        (home / path).write_text(text)
    errands = Errands(recipe.depot) if recipe.depot else None
    task = Task(work, recipe.read, errands)
    # The second server stands in as the HTTP proxy, so that traffic which no setting turned off stays on loopback.
    with Simulator(recipe.flavour) as provider, Simulator() as elsewhere:
        provider.aws = AwsAccount((AWS_USER,)) if AWS_USER.key_id in recipe.env.values() else None
        provider.improvise = lambda request: codex_items.respell(provider, request, task.reply(request))
        env = {"HOME": str(home), "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "DO_NOT_TRACK": "1"}
        env |= {name: os.environ[name] for name in ["PYTHONPATH"] if name in os.environ}
        env |= dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY"], elsewhere.url) | {"NO_PROXY": rig.HOST} | NO_LOOKUPS
        env |= {"NODE_PATH": str(programs.parent), **recipe.env}
        env |= {name: provider.url + ending for name, ending in ADDRESSES.items()}
        flags = [f"--upstream={provider.url}", f"--data-dir={kept}", f"--budget={BUDGET}", "--port=0"]
        command = [rig.TIERWISE, "run", *flags, "--", *recipe.command]
        ran = run_patiently(command, work, env)
    (kept / "output.txt").write_text(ran.stdout + ran.stderr)
    steps = [request for request in provider.requests if is_step(request)]
    for number, request in enumerate(steps, 1):
        (kept / f"request-{number:02}.json").write_bytes(request.raw)

    archive = Archive(kept)
    busiest = "SELECT count(*), sum(action = 'rewritten') FROM requests GROUP BY conversation ORDER BY 1 DESC"
    requests, rewrites = next(iter(archive.sql(busiest)), (0, 0))
    refusals = [request.refusal for request in provider.requests if request.refusal and request.path != identity.PATH]
    breaks = sum(not extends(*pair) for pair in pairwise(steps))
    # The client's own record of the task: what it printed, and the transcripts in its home.
    record = ran.stdout.encode() + b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    figures = f"{task.files_read} tool calls, {rewrites} rewrites, {breaks} prefix changes, {len(refusals)} refused"
    print(f"{name}: {figures}, {'1 hidden search' if task.searched else 'no search tool offered'}")
    if steps and steps[0].usage:
        print(f"  The first prompt had {steps[0].usage.prompt:,} tokens, by the simulator's count.")
    print("  " + ran.stderr.strip().rpartition("\n")[2], flush=True)
    checks = {
        f"it ended with status {ran.returncode}": ran.returncode == 0,
        "it did not finish the task": task.files_read == FILES and DONE in ran.stdout,
        f"it never sent {recipe.sends}": any(recipe.sends in step.path + step.raw.decode() for step in steps),
        f"the provider refused: {refusals[:1]}": not refusals,
        "there were fewer than two rewrites": rewrites >= 2,
        "the prefix changed between rewrites": breaks == rewrites,
        "the conversation forked": requests > task.files_read,
        "the client changed its own prefix": not archive.sql("SELECT 1 FROM requests WHERE reason = 'cold'"),
        "the proxy failed open": "failed open" not in ran.stderr,
        "the search did not find its line": task.found,
        "the client's own record was not found": f"# end of file {FILES}".encode() in record,
        "the client saw the search": SEARCH.name.encode() not in record,
    }
    if errands:
        checks["the MCP server did not answer each errand"] = len(errands.answered) == len(AFTER_FILES)
        checks["a tool that was found did not stay loaded"] = not errands.unloaded
    return [fault for fault, passed in checks.items() if not passed]


def run_patiently(command: list, folder: Path, env: dict[str, str]) -> subprocess.CompletedProcess[str]:
    """A client that hangs is asked to stop, since killing `tierwise run` would leave it behind."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=folder, env=env, text=True, **pipes) as process:
        try:
            output = process.communicate(timeout=PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            process.terminate()
            output = process.communicate()
    return subprocess.CompletedProcess(command, process.returncode, *output)


def extends(earlier: Request, later: Request) -> bool:
    """As the provider's cache sees it: tools, system text and messages, markers aside."""
    return blocks_of(earlier)[-1].prefix in {block.prefix for block in blocks_of(later)}


def blocks_of(request: Request) -> list[Block]:
    envelope = envelope_for(request.path, request.query)
    return envelope.api.read(request.expanded or envelope.opened(request.body)).blocks


if __name__ == "__main__":
    main()
