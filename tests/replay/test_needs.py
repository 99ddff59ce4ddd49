"""What an agent needed, and whether each policy's prompt still held it."""

import pytest

from tests.replay.logs import ClaudeCode, Codex, result
from tests.support import BUDGET, prose

CODE = "def total(lines):\n    amounts = [line.price for line in lines]\n    return round(sum(amounts), 2)"
NUMBERED = "\n".join(f"{number:6}→{line}" for number, line in enumerate(CODE.splitlines(), 1))


def call(log, tool, output="ok", **arguments):
    name = f"toolu_{len(log.records)}"
    log.answer({"type": "tool_use", "id": name, "name": tool, "input": arguments})
    log.say([result(name, output)])


def speak(log, text):
    log.answer("Anything else?")
    log.say(text)


@pytest.fixture
def report(tmp_path, replay):
    return lambda log: replay(log.save(tmp_path / "log.jsonl"), "--budget", BUDGET)


EVENTS = {
    "user": lambda log: speak(log, "Round half to even, please."),
    "plan": lambda log: call(log, "ExitPlanMode", "User has approved your plan.", plan=prose("plan", 80)),
    "todos": lambda log: call(log, "TodoWrite", todos=[{"content": "Mend the rounding", "status": "pending"}]),
    "instructions": lambda log: call(log, "Read", prose("rules", 100), file_path="ledger/AGENTS.md"),
    "reports": lambda log: call(log, "Task", prose("findings", 100), prompt="Look around."),
    "failures": lambda log: call(log, "Bash", "FAILED test_total - 3 != 4\n1 failed", command="pytest"),
    "changed": lambda log: call(log, "Write", file_path="ledger/total.py", content=CODE),
}


@pytest.mark.parametrize("kind", EVENTS)
def test_tierwise_keeps_what_a_window_slides_past(report, kind):
    log = ClaudeCode().work(4)
    EVENTS[kind](log)
    policies = report(log.work(14, tokens=1000))["policies"]
    direct, window, ours = (policies[name]["needs_in_view"][kind] for name in ("direct", "window", "tierwise"))
    assert window < ours == direct == 1


def test_a_check_that_has_passed_since_is_no_longer_needed(report):
    log = ClaudeCode().work(6)
    EVENTS["failures"](log)
    call(log, "Bash", "1 passed", command="pytest")
    assert report(log.work(10))["needs"]["failures"] == 1


def test_a_short_history_is_not_counted(report):
    assert not any(report(ClaudeCode().work(2, tokens=200))["needs"].values())


@pytest.mark.parametrize(("steps_between", "in_view"), [(1, 1), (20, 0)])
def test_an_edit_of_text_that_left_view_is_charged_a_round_of_recall(report, steps_between, in_view):
    log = ClaudeCode().work(6)
    call(log, "Read", NUMBERED, file_path="a.py")
    call(log.work(steps_between), "Edit", file_path="a.py", old_string=CODE, new_string="pass")
    window = report(log)["policies"]["window"]
    assert (window["needs_in_view"]["edit"], window["recalls"]) == (in_view, 1 - in_view)
    assert (window["dollars_with_recall"] > window["dollars"]) == (not in_view)
    assert (window["whole_bill_with_recall"] > window["whole_bill"]) == (not in_view)


def test_scattered_lines_are_not_the_text_that_an_edit_replaces(report):
    log = ClaudeCode()
    call(log, "Read", NUMBERED, file_path="a.py")
    call(log.work(20), "Grep", "\n".join(reversed(CODE.splitlines())), pattern=".")
    call(log, "Edit", file_path="a.py", old_string=CODE, new_string="pass")
    window = report(log)["policies"]["window"]
    assert (window["lines_in_view"], window["needs_in_view"]["edit"]) == (1, 0)


def test_a_patch_may_replace_what_an_earlier_patch_wrote_but_not_what_was_never_seen(report):
    def patch(hunk):
        name = f"call_{len(log.records)}"
        text = f"*** Begin Patch\n*** Update File: a.py\n@@\n{hunk}\n*** End Patch"
        log.item("custom_tool_call", name="apply_patch", call_id=name, input=text)
        log.item("custom_tool_call_output", call_id=name, output="Done.")

    log = Codex().work(6)
    patch(" def total(lines, currency):\n-    return 0\n+    return sum(lines)")
    patch(" def total(lines, currency):\n-    return sum(lines)\n+    return fsum(lines)")
    assert report(log)["needs"]["edit"] == 1
