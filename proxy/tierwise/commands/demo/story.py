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


class Beat(NamedTuple):
    """One request: what the user adds first, if anything; the answer; and what its call returns."""

    said: str | None
    answer: Answer | None = None  # None if it depends on what the proxy does
    result: str | None = None
    after_lunch: bool = False


def beats(modules: Sequence[str]) -> Iterator[Beat]:
    reproduce = Call("shell", {"command": "python -m jobs.reconcile --month 3"})
    yield Beat(OPENING, Answer("I'll reproduce it first.", calls=[reproduce]), project.reconciliation())
    yield Beat(None, Answer("Every account is off by cents, which suggests sums of floats. Shall I move to Decimal?"))
    for number, module in enumerate(modules):
        first = f"Yes. Always round half to even, and never touch migrations/. Start with {module}.py."
        later = (f"Good. Now {module}.py.", f"Same for {module}.py, please.", f"Next is {module}.py.")
        if module == modules[-1]:
            yield Beat("/summarize", after_lunch=True)
        yield from _convert(module, later[number % 3] if number else first, stumbles=number % 3 != 2)
    yield Beat(QUESTION)


def _convert(module: str, request: str, stumbles: bool) -> Iterator[Beat]:
    path, test_path = f"ledger/{module}.py", f"tests/test_{module}.py"
    run_tests = Call("shell", {"command": f"pytest -v {test_path}"})

    def edit(old: str, new: str) -> Call:
        return Call("edit_file", {"path": path, "old": old, "new": new})

    def step(text: str, call: Call, result: str, said: str | None = None) -> Beat:
        return Beat(said, Answer(text, calls=[call]), result)

    count = len(project.functions(module))
    yield step(f"Reading {path}.", Call("read_file", {"path": path}), project.source(module), request)
    grep = Call("shell", {"command": f"grep -rn '{module}\\.' api jobs reports admin"})
    yield step(f"All {count} functions sum floats. Who calls them?", grep, project.callers(module))
    yield step("Now what the tests expect.", Call("read_file", {"path": test_path}), project.tests(module))
    start = edit("total = 0.0", "total = Decimal(0)")
    yield step("They already compare with Decimal. First the sums.", start, f"Replaced {count} times in {path}.")
    rounding = edit(project.ROUNDING_BUG, 'total.quantize(Decimal("0.01"), ROUND_HALF_EVEN)')
    yield step("Then the rounding, half to even.", rounding, f"Replaced {count} times in {path}.")
    yield step("Running the tests.", run_tests, project.test_run(module, failing=stumbles))
    if stumbles:
        share = edit("* line.share", "* Decimal(str(line.share))")
        yield step("line.share is still a float. I'll convert it where it is used.", share, f"Edited {path}.")
        yield step("Once more.", run_tests, project.test_run(module, failing=False))
    yield Beat(None, Answer(f"{path} now sums in Decimal and rounds once, half to even. Its tests pass."))
