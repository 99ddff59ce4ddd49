"""python -m trials.screenshots [--serve]

Plays a week of a small team's generated work against the simulator, and takes the docs' pictures of the inspector.
"""

import argparse
import shutil
import tempfile
from collections.abc import Sequence
from typing import NamedTuple

import httpx
from playwright.sync_api import sync_playwright

from tests.inspector.test_browser import QUIET
from tests.support import CLIENT_HEADER, Clock
from tests.support.agent import Agent
from tierwise.commands.demo import model, project, story
from tierwise.server.embedded import serving
from tierwise.simulator import Simulator
from trials import rig

DOCS = rig.CHECKOUT / "docs"
WIDTH = 1280


class Task(NamedTuple):
    title: str
    project: str
    modules: int  # how long it goes on
    errands: Sequence[str] = ()  # for sub-agents
    api: str = "chat"
    model: str = "gpt-5.4"
    key: str = "sk-dummy"


CLAUDE = {"api": "anthropic", "model": "claude-opus-5-5"}
TASKS = [
    Task("Why does the export round refunds twice?", "reports", 1),
    Task("Port the monthly statement to Decimal", "reports", 6, **CLAUDE, key="sk-ant-oat01-dummy"),
    Task("Make the late-fee job safe to run again", "jobs", 2),
    Task("Split proration out of the invoice builder", "billing", 7, ["Find the callers", "Review the diff"], **CLAUDE),
    Task(story.OPENING, "billing", len(project.MODULES)),
]


class Office(NamedTuple):
    http: httpx.Client
    origin: str
    provider: Simulator
    clock: Clock

    def work(self, task: Task, title: str, modules: int) -> Agent:
        """Plays the demo's story under this title, for so many modules."""
        agent = Agent(
            self.http,
            self.origin,
            self.provider,
            api=task.api,
            key=task.key,
            model=task.model,
            system=f"{story.SYSTEM}\n\n{project.guide()}",
            tools=tuple(story.TOOLS),
            headers={"x-tierwise-project": task.project, "x-session-id": task.title},
            **({"cache_control": {"type": "ephemeral"}} if task.api == "anthropic" else {}),
        )
        for step in story.steps(project.MODULES[:modules]):
            if step.answer is None and title != story.OPENING:
                continue
            self.clock.advance(seconds=5400 if step.after_lunch and modules > 6 else 20)
            if step.said:
                agent.history.append({"role": "user", "content": step.said if agent.history else title})
            agent.send(*filter(None, [step.answer]))
            if step.result:
                agent.add_results(step.result)
        return agent

    def week(self) -> Agent:
        """Returns the agent of the last task."""
        for task in TASKS:
            self.clock.advance(hours=21)
            agent = self.work(task, task.title, task.modules)
            for errand in task.errands:
                self.work(task, errand, 1)
        return agent


def take(origin: str, agent: Agent) -> None:
    conversation = f"conversations/{agent.exchanges[-1].conversation}"
    pictures = {"conversations.png": ("", 669), "inspector.png": (conversation, 900)}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        for name, (address, height) in pictures.items():
            page = browser.new_page(viewport={"width": WIDTH, "height": height})
            page.goto(f"{origin}/_tierwise/{address}")
            page.screenshot(path=DOCS / name)
            print(f"docs/{name}: {(DOCS / name).stat().st_size:,} bytes")


def main() -> None:
    parser = argparse.ArgumentParser(description="Take the docs' pictures of the inspector.")
    parser.add_argument("--serve", action="store_true", help="Take none, and keep the inspector open until Enter.")
    options = parser.parse_args()
    rig.require(options.serve or shutil.which("chromium"), "chromium is needed on PATH")
    clock = Clock()
    with (
        tempfile.TemporaryDirectory() as data_dir,
        Simulator(clock=clock, client_header=CLIENT_HEADER) as provider,
        serving(provider.url, clock=clock, data_dir=data_dir) as origin,
        httpx.Client(trust_env=False, timeout=60) as http,
    ):
        provider.improvise = model.improvise
        agent = Office(http, origin, provider, clock).week()
        if options.serve:
            input(f"{origin}/_tierwise/")
        else:
            take(origin, agent)


if __name__ == "__main__":
    main()
