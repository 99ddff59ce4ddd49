"""The shape that keeps the code readable: imports run one way, and effects stay at the edge."""

import ast
import collections.abc
import typing
from pathlib import Path

import pytest

from tierwise_core.common.policy import Policy
from tierwise_core.conversation.state import State
from tierwise_core.planner.inputs import Inputs

ROOT = Path(__file__).parent.parent
CORE = ROOT / "compressors/tierwise_core"
PROXY = ROOT / "proxy/tierwise"

# Each folder imports only from those before it.
FOLDERS = {
    CORE: ["common", "apis", "conversation", "agents", "tiers", "recall", "rewrite", "steering", "memory", "planner"],
    PROXY: [
        "common",
        "simulator",
        "archive",
        "upstream",
        "jobs",
        "recall",
        "steering",
        "memory",
        "engine",
        "server",
        "commands",
        "cli",
    ],
}
LOOSE_MODULES = {CORE: {"__init__.py"}, PROXY: {"__init__.py", "__main__.py", "settings.py"}}

HTTP = {"aiohttp", "http", "httpx", "litellm", "socket", "starlette", "uvicorn"}
EFFECTS = HTTP | {"tierwise", "asyncio", "logging", "os", "pathlib", "random", "sqlite3", "subprocess", "time"}

each_package = pytest.mark.parametrize("package", FOLDERS, ids=["core", "proxy"])


def imports(path):
    """Yields the dotted name of all that a file, or the files in a folder, import."""
    for file in [path] if path.is_file() else path.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (name.name for name in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{file} has a relative import, which these tests can't follow"
                yield from (f"{node.module}.{name.name}" for name in node.names)


def libraries(path):
    return {name.split(".")[0] for name in imports(path)}


def folders_used(package, folder):
    own = [name for name in imports(package / folder) if name.startswith(f"{package.name}.")]
    return {name.split(".")[1] for name in own} - {folder, "settings"}


def types_within(annotation, found):
    """Adds every type that a value of this annotation can hold, however deeply, to `found`."""
    kind = typing.get_origin(annotation) or annotation
    inner = list(typing.get_args(annotation))
    if kind is collections.abc.Callable or kind is typing.Literal:
        inner = []
    if getattr(kind, "__module__", "").startswith("tierwise") and kind not in found:
        inner += typing.get_type_hints(kind).values()
    found.add(kind)
    for each in inner:
        types_within(each, found)
    return found


@each_package
def test_the_folders_are_those_in_the_list(package):
    present = {path.parent.name for path in package.glob("*/*.py")}
    assert present == set(FOLDERS[package])


@each_package
def test_no_module_lies_loose(package):
    assert {path.name for path in package.glob("*.py")} == LOOSE_MODULES[package]


@each_package
def test_each_folder_imports_only_from_those_before_it(package):
    order = FOLDERS[package]
    for place, folder in enumerate(order):
        assert folders_used(package, folder) <= set(order[:place]), folder


@pytest.mark.parametrize("name", ["settings.py", "simulator"])
def test_these_import_nothing_of_ours(name):
    ours = {each for each in imports(PROXY / name) if each.startswith("tierwise")}
    assert {each for each in ours if not each.startswith(f"tierwise.{name}.")} == set()


@pytest.mark.parametrize("folder", ["engine", "jobs", "recall", "steering", "memory"])
def test_the_engine_and_its_parts_have_no_http(folder):
    assert libraries(PROXY / folder) & HTTP == set()
    assert folders_used(PROXY, folder) & {"upstream", "simulator"} == set()


def test_only_the_server_speaks_asgi():
    speakers = [folder for folder in FOLDERS[PROXY] if libraries(PROXY / folder) & {"starlette", "uvicorn"}]
    assert speakers == ["server"]


def test_the_core_imports_nothing_with_effects():
    assert libraries(CORE) & EFFECTS == set()


@pytest.mark.parametrize("given", [Inputs, Policy, State])
def test_the_planner_is_given_no_function_through_which_it_could_have_effects(given):
    held = types_within(given, set())
    assert int in held
    assert held & {collections.abc.Callable, typing.Any, object} == set()
    assert [kind for kind in held if getattr(kind, "_is_protocol", False)] == []
