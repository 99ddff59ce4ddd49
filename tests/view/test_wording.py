"""What we write in place of a step can be read in only one way, and says what the model needs of it."""

import pytest

from tests.support.material import source_file
from tests.view.talk import MiniSwe, Talk, Use
from tierwise_core.agents.names import names_in
from tierwise_core.recall import automatic
from tierwise_core.tiers import digests
from tierwise_core.tiers.ladder import BRIEF_DIGEST, LADDER
from tierwise_core.tiers.placeholders import size_of

CODE = source_file("tides", 300)
EDIT = {"file_path": "/src/tides.py", "old_string": "ebb", "new_string": "flow"}


def logged(talk):
    """The lines of the log for the steps so far, without their ids."""
    first = 4  # after the task and the opening step
    own = len(talk.items)
    lines = []
    for line in talk.work().text.split("\n"):
        name, _, text = line.partition(" ")
        if name[:1] == "m" and name[1:].isdigit() and first <= int(name[1:]) <= own:
            lines.append(text)
    return lines


@pytest.mark.parametrize(
    ("opening", "has_worked"),
    [
        ("The file /src/tides.py has been updated.", True),
        ("Successfully replaced text in /src/tides.py.", True),
        ("The change was not successfully applied.", False),
        ("Queued for review.", False),
    ],
)
def test_the_stub_of_an_edit_says_that_it_worked_only_if_the_tool_did(opening, has_worked):
    talk = Talk()
    todos = Use("TodoWrite", {"todos": [{"content": "Move the tables", "status": "pending"}]})
    talk.use(Use("Edit", EDIT, f"{opening}\n{CODE}"), todos)
    stub = talk.work().results.split("\n")[1]
    assert "left out" in stub
    assert ("it worked" in stub) == has_worked


def test_a_final_line_break_is_no_line():
    assert size_of("one\ntwo\nthree\n") == "3 lines"


def test_a_part_of_a_file_is_not_called_whole():
    talk = Talk()
    talk.work()
    numbered = "\n".join(f"{number:6}→depth_{number} = 0" for number in range(40, 70))
    talk.use(Use("Read", {"file_path": "/src/tides.py", "offset": 40, "limit": 30}, numbered))
    assert "[tierwise: lines 40-69 follow, unnumbered;" in talk.work(steps=6)


def test_a_folder_is_named_when_it_changes():
    talk = Talk()
    for command, folder in [("git pull", "/src/ebb"), ("git push", "/src/ebb"), ("git push", "/src/flow")]:
        talk.use(Use("exec_command", {"cmd": command, "workdir": folder}))
    talk.use(Use("exec_command", {"cmd": "git gc"}))
    assert logged(talk) == [
        "(now in /src/ebb) exec_command git pull",
        "exec_command git push",
        "(now in /src/flow) exec_command git push",
        "(now in the default folder) exec_command git gc",
    ]


def test_a_long_change_of_folder_is_written_once_and_hides_no_command():
    folder = "/home/marina" + "/deep" * 20 + "/tides"
    talk = Talk()
    talk.run(f"cd {folder} && git pull", "ok")
    talk.run(f"cd {folder} && git push", "ok")
    assert logged(talk) == [f"bash cd {folder} && git pull", "bash cd …/tides && git push"]


def test_a_path_stays_whole_once_a_command_has_mentioned_a_namesake():
    talk = Talk()
    talk.run("head backends/database/mysql/base.py", CODE)
    talk.run("grep zone backends/database/sqlite/base.py", "zone = 0")
    talk.run("tail backends/database/mysql/base.py", source_file("end", 300))
    assert logged(talk)[-1] == "bash tail backends/database/mysql/base.py"


def test_a_read_of_some_lines_is_not_logged_as_one_of_the_file():
    talk = Talk()
    talk.use(Use("Read", {"file_path": "/src/tides.py", "offset": 40}, CODE))
    assert logged(talk) == ["Read /src/tides.py (part)"]


def test_a_brief_answer_goes_on_past_its_lead_in():
    answer = f"Here's my review:\n\n## Verdict\n\nThe ebb is off by an hour.\n{CODE}\nShall I mend it?"
    line = digests._first_and_last_line(answer, LADDER[BRIEF_DIGEST].prose_chars)
    assert line == "Here's my review: ## Verdict The ebb is off by an hour. […] Shall I mend it?"


def test_a_crash_is_quoted_by_its_exception():
    talk = MiniSwe()
    crash = 'Traceback (most recent call last):\n  File "tides.py", line 3\n    ebb()\nKeyError: 7\ncleaning up'
    talk.run("python tides.py", "ok")
    talk.run("python tides.py --all", crash, code=1)
    talk.run("python tides.py --all", "ok")
    assert 'bash python tides.py --all → exit 1: "KeyError: 7"' in logged(talk)


def test_the_hunks_of_a_patch_share_a_heading():
    talk = Talk()
    patch = "*** Begin Patch\n*** Update File: tides.py\n@@\n-a\n+ebb = 1\n@@\n-b\n+flow = 2\n*** End Patch\n"
    talk.use(Use("apply_patch", {"input": patch}))
    assert "tides.py, where you wrote:\n```\nebb = 1\n```\n```\nflow = 2\n```" in talk.work()


def test_the_blob_ids_of_a_diff_are_no_names():
    assert names_in("index 220d732..470c259 100644\n+tide_table = 1") == ["tide_table"]


@pytest.mark.parametrize(
    ("message", "is_recalled"),
    [("Please always provide EXACTLY ONE action in triple backticks.", False), ("Which table was first?", True)],
)
def test_a_clients_complaint_sets_off_no_recall(message, is_recalled):
    talk = MiniSwe()
    talk.say("I will look at the tables.")
    talk.user(message)
    assert bool(automatic.allowance(talk.send().history, 8000)) == is_recalled
