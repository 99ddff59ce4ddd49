"""The conversation's script: what the user says, what the model does, and what the tools print."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tierwise.commands.demo import project
from tierwise.simulator import Answer, Call

SYSTEM = "You are a coding agent working in the repository of a billing service. Run the tests after each change."
TOOLS = {"read_file": ("path",), "edit_file": ("path", "old", "new"), "shell": ("command",)}
OPENING = "Our March totals are a few cents off the bank's. Find out why, and fix it."
CUSTOMER = "Juniper Ferries"
QUESTION = f"Finance is asking about {CUSTOMER}. How far off were they before the fix?"

_LATER_REQUESTS = ("Good. Now {}.py.", "Same for {}.py, please.", "Next is {}.py.")


class Step(NamedTuple):
    """One request: what the user adds first, if anything; the answer; and what its call returns."""

    said: str | None = None
    answer: Answer | None = None  # None if it depends on what the proxy does
    result: str | None = None
    after_lunch: bool = False


def steps(modules: Sequence[str]) -> Iterator[Step]:
    """Yields the whole story: the bug is found, each module is mended, and the user asks about an early result."""
    reproduce = _shell("python -m jobs.reconcile --month 3")
    yield _tool_step("I'll reproduce it first.", reproduce, project.reconciliation(), said=OPENING)
    diagnosis = "Every account is off by cents, which suggests sums of floats. Shall I move to Decimal?"
    yield Step(answer=Answer(diagnosis))

    for number, module in enumerate(modules):
        asked, *studying = _study(module, _request(number, module))
        if module == modules[-1]:
            yield Step("/summarize")
            asked = asked._replace(after_lunch=True)
        yield asked
        yield from studying
        yield from _mend(module, stumbles=number % 3 != 2)
    yield Step(QUESTION)


def _request(number: int, module: str) -> str:
    if number == 0:
        return f"Yes. Always round half to even, and never touch migrations/. Start with {module}.py."
    wording = _LATER_REQUESTS[number % len(_LATER_REQUESTS)]
    return wording.format(module)


def _study(module: str, request: str) -> Iterator[Step]:
    """Yields the steps in which the model reads a module, its callers and its tests."""
    path = f"ledger/{module}.py"
    yield _tool_step(f"Reading {path}.", _read(path), project.source(module), said=request)

    count = len(project.functions(module))
    grep = _shell(f"grep -rn '{module}\\.' api jobs reports admin")
    yield _tool_step(f"All {count} functions sum floats. Who calls them?", grep, project.callers(module))

    read_tests = _read(f"tests/test_{module}.py")
    yield _tool_step("Now what the tests expect.", read_tests, project.tests(module))


def _mend(module: str, stumbles: bool) -> Iterator[Step]:
    """Yields the steps in which the model edits a module until its tests pass."""
    path = f"ledger/{module}.py"
    count = len(project.functions(module))
    replaced = f"Replaced {count} times in {path}."
    run_tests = _shell(f"pytest -v tests/test_{module}.py")

    sums = _edit(path, "total = 0.0", "total = Decimal(0)")
    yield _tool_step("They already compare with Decimal. First the sums.", sums, replaced)
    rounding = _edit(path, project.ROUNDING_BUG, 'total.quantize(Decimal("0.01"), ROUND_HALF_EVEN)')
    yield _tool_step("Then the rounding, half to even.", rounding, replaced)
    yield _tool_step("Running the tests.", run_tests, project.test_run(module, failing=stumbles))
    if stumbles:
        share = _edit(path, "* line.share", "* Decimal(str(line.share))")
        yield _tool_step("line.share is still a float. I'll convert it where it is used.", share, f"Edited {path}.")
        yield _tool_step("Once more.", run_tests, project.test_run(module, failing=False))
    yield Step(answer=Answer(f"{path} now sums in Decimal and rounds once, half to even. Its tests pass."))


def _tool_step(text: str, call: Call, result: str, said: str | None = None) -> Step:
    return Step(said, Answer(text, calls=[call]), result)


def _shell(command: str) -> Call:
    return Call("shell", {"command": command})


def _read(path: str) -> Call:
    return Call("read_file", {"path": path})


def _edit(path: str, old: str, new: str) -> Call:
    return Call("edit_file", {"path": path, "old": old, "new": new})
