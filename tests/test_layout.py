"""The shape that keeps the code readable: imports run one way, and the core has no effects."""

import ast
import graphlib
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
CORE, PROXY = ROOT / "compressors/tierwise_core", ROOT / "proxy/tierwise"
EFFECTS = {"tierwise", "asyncio", "aiohttp", "logging", "os", "pathlib", "random", "socket", "sqlite3", "time"}


def imports(package):
    """Pairs of a top-level file or folder, and the dotted name of something that it imports."""
    for path in package.rglob("*.py"):
        part = path.relative_to(package).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                start = node.module.split(".") if isinstance(node, ast.ImportFrom) else []
                yield from ((part, [*start, *name.name.split(".")]) for name in node.names)


@pytest.mark.parametrize("package", [CORE, PROXY], ids=["core", "proxy"])
def test_imports_run_one_way(package):
    needs = defaultdict(set)
    for part, name in imports(package):
        if name[0] == package.name and name[1] != part:
            needs[part].add(name[1])
    order = list(graphlib.TopologicalSorter(needs).static_order())  # raises, and names any cycle
    assert set(order) >= set(needs) != set()


def test_the_core_imports_nothing_with_effects():
    assert [(part, name) for part, name in imports(CORE) if name[0] in EFFECTS] == []
