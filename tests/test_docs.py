"""The docs against the product: links lead somewhere, and all that is public is described."""

import re
import tomllib
from pathlib import Path

import click
import pytest

from tierwise.cli import main
from tierwise.common.metrics import Metrics
from tierwise.settings import ModelOverride, Route, Settings

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = "config/tierwise.example.toml"
# Commands that share a page each have a section, so that one's flag can't stand in for another's.
SECTION_OF_COMMAND = {"demo": "Demo", "eval": "Eval", "replay": "Replay", "stats": "Stats"}
PAGE_OF_COMMAND = {
    "archive": "archive",
    "demo": "evaluation",
    "doctor": "settings",  # its flags are those of serve
    "eval": "evaluation",
    "memory": "memory",
    "replay": "evaluation",
    "run": "clients",
    "install": "clients",
    "uninstall": "clients",
    "status": "clients",
    "serve": "settings",
    "stats": "savings",
}


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


def section(name, heading):
    return read(name).partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", read(page))


def links(page):
    """Pairs of a file and an anchor, which may be empty."""
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def first_column(text):
    """The names in backticks that head the rows of its tables."""
    return {name for cell in re.findall(r"(?m)^\| (`.*?) \|", text) for name in re.findall(r"`(.*?)`", cell)}


def flags(command):
    for each in command.commands.values() if isinstance(command, click.Group) else ():
        yield from flags(each)
    yield from (option.opts for option in command.params if isinstance(option, click.Option))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_and_anchor_resolves(page):
    assert [(to, at) for to, at in links(page) if not to.exists() or (at and at not in anchors(to))] == []


def test_the_pages_that_other_files_name_exist():
    files = [
        ROOT / "compose.yaml",
        *ROOT.glob("config/*"),
        *ROOT.glob("trials/*.py"),
        *ROOT.glob("*/tierwise*/**/*.py"),
    ]
    named = {page for file in files for page in re.findall(r"docs/[\w-]+\.md", read(file))}
    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []


def test_the_readme_leads_to_every_page():
    assert {page.resolve() for page in PAGES[1:]} - {to for to, _ in links(PAGES[0])} == set()


def test_the_settings_that_are_documented_are_those_that_exist():
    assert first_column(read("docs/settings.md")) == {*Settings.model_fields, *ModelOverride.model_fields}
    assert first_column(read("docs/routing.md")) == set(Route.model_fields)


def test_the_example_file_has_every_setting_with_its_default():
    named = re.findall(r"(?m)^(?:# )?\[*(\w+)(?: = |[\].])", read(EXAMPLE))
    assert set(Settings.model_fields) - set(named) == set()
    assert Settings(**tomllib.loads(read(EXAMPLE))).model_dump() == Settings().model_dump()


def test_the_metrics_that_are_documented_are_those_that_exist():
    page = Metrics().page().decode()
    assert first_column(section("docs/monitoring.md", "Metrics")) == set(re.findall(r"# TYPE (\w+)", page))


@pytest.mark.parametrize("name", main.commands)
def test_every_flag_is_on_its_commands_page(name):
    page = f"docs/{PAGE_OF_COMMAND[name]}.md"
    text = section(page, SECTION_OF_COMMAND[name]) if name in SECTION_OF_COMMAND else read(page)
    written = set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", text))
    assert [spellings for spellings in flags(main.commands[name]) if written.isdisjoint(spellings)] == []


def test_the_map_of_the_code_has_every_folder():
    folders = {f"{each.parent.name}/" for each in ROOT.glob("*/tierwise*/*/__init__.py")}
    assert first_column(section("docs/contributing.md", "Code")) == folders


def test_makes_help_lists_every_target():
    targets = re.search(r"\.PHONY: help (.*)", read("Makefile"))[1].split()
    assert re.findall(r"@echo 'make (\S+)", read("Makefile")) == targets
