"""An old call's line in the log says how it ended, in each client's own wording, and claims no more than is known."""

import json

import pytest

from tests.support.material import source_file
from tests.support.variants import each_api
from tests.view.talk import Cline, MiniSwe, OpenHandsInText, Talk, Use

LOG = source_file("log", 300)
COMMAND = {"command": "./publish tides"}
GEMINI = f"Output: {LOG}\nExit Code: 3\nProcess Group PGID: 812"
TIMED_OUT = "<bash_metadata>\nbash tool terminated command after exceeding timeout 9000 ms\n</bash_metadata>"

COMMANDS = {
    "claude-code": ("Bash", f"Exit code 3\n{LOG}", "exit 3"),
    "codex": ("shell", f"Exit code: 3\nWall time: 2 seconds\nOutput:\n{LOG}", "exit 3"),
    "codex-json": ("shell", json.dumps({"output": LOG, "metadata": {"exit_code": 3}}), "exit 3"),
    "pi": ("bash", f"{LOG}\n\nCommand exited with code 3", "exit 3"),
    "pi-timeout": ("bash", f"{LOG}\n\nCommand timed out after 60 seconds", "failed"),
    "opencode-timeout": ("bash", f"{LOG}\n\n{TIMED_OUT}", "failed"),
    "gemini": ("run_shell_command", GEMINI, "exit 3"),
    "gemini-wrapped": ("run_shell_command", f"<untrusted_context>\n{GEMINI}\n</untrusted_context>", "exit 3"),
    "gemini-from": ("run_shell_command", f'<untrusted_context source="x">\n{GEMINI}\n</untrusted_context>', "exit 3"),
    "gemini-timeout": ("run_shell_command", f"Command was automatically cancelled after 5 minutes.\n{LOG}", "failed"),
    "gemini-json": ("run_shell_command", json.dumps({"output": GEMINI}), "exit 3"),
    "openhands": ("execute_bash", f"{LOG}\n[Command finished with exit code 3]", "exit 3"),
    "framework": ("terminal", "An error occurred while running the tool. Please try again.", "failed"),
    "log-line": ("bash", f"error: yesterday's upload was late\n{LOG}", "printed an error"),
}


def ending_after(talk, subject):
    """What follows the arrow in the one line of the log that has the subject."""
    log = talk.work().text.split("\n")
    [line] = [line for line in log if line.startswith("m4 ") and subject in line]
    return line.partition(" → ")[2].partition(":")[0]


@each_api
@pytest.mark.parametrize("client", COMMANDS)
def test_a_command_that_went_wrong_says_so(api, client):
    name, result, ending = COMMANDS[client]
    talk = Talk(api)
    talk.use(Use(name, COMMAND, result))
    assert ending_after(talk, "./publish tides") == ending


SUCCESSES = {
    "a-record": Use("find_order", {"id": "tides"}, "Order 7 was rejected by user marina on Monday"),
    "a-measurement": Use("fit_curve", {"series": "tides"}, '{"error": 0.02, "points": 40}'),
    "a-printed-log": Use("Bash", {"command": "cat tides.log"}, f"{LOG}\nCommand failed with exit code 1"),
    "a-printed-record": Use("Bash", {"command": "cat tides.json"}, '{"ok": false, "depth": 4}'),
    "a-file": Use("read", {"path": "tides.txt"}, f"Error: is how each bad row starts\n{LOG}"),
    "a-path": Use("edit", {"path": "tides/failed.py", "newText": "a"}, "Edited failed.py"),
}


@pytest.mark.parametrize("kind", SUCCESSES)
def test_what_a_result_merely_holds_is_not_taken_for_its_ending(kind):
    talk = Talk()
    talk.use(SUCCESSES[kind])
    assert ending_after(talk, "tides") == ""


NEW = "height = sounding - chart_datum"
PI_EDIT = {"path": "tide.py", "oldText": "pass", "newText": NEW}
OPENCODE_EDIT = {"filePath": "tide.py", "oldString": "pass", "newString": NEW}
GEMINI_EDIT = {"file_path": "tide.py", "old_string": "pass", "new_string": NEW}
OPENHANDS_EDIT = {"command": "str_replace", "path": "tide.py", "old_str": "pass", "new_str": NEW}
EDITS = {
    "pi": (Use("edit", PI_EDIT, "Successfully replaced text in tide.py."), "Could not find the exact text in tide.py."),
    "opencode": (Use("edit", OPENCODE_EDIT, "Edit applied successfully."), "oldString not found in content"),
    "gemini": (Use("replace", GEMINI_EDIT, "Successfully modified file."), "Failed to edit, 0 occurrences found"),
    "openhands": (Use("str_replace_editor", OPENHANDS_EDIT, "The file has been edited."), "ERROR:\nNo replacement"),
    "unknown": (Use("saveDocument", {"path": "tide.py", "content": NEW}, "Saved."), "Permission denied"),
}


@each_api
@pytest.mark.parametrize("client", EDITS)
def test_an_edit_shows_its_text_only_if_it_was_made(api, client):
    edit, complaint = EDITS[client]
    made = Talk(api)
    made.use(edit)
    assert NEW in made.work()

    missed = Talk(api)
    missed.use(edit._replace(result=complaint))
    prompt = missed.work()
    assert NEW not in prompt
    assert "tide.py → failed" in prompt


def test_an_edit_that_got_no_result_is_not_taken_as_made():
    talk = Talk()
    talk.use(Use("edit", PI_EDIT, result=None))
    talk.user("Stop.")
    prompt = talk.work()
    assert NEW not in prompt
    assert "tide.py → no result came" in prompt


@pytest.mark.parametrize("shared", ["", "call_0"])
def test_calls_that_share_an_id_each_keep_their_own_ending(shared):
    talk = Talk()
    north = Use("Bash", {"command": "./publish north"}, "Exit code 3")
    south = Use("Bash", {"command": "./publish south"}, "published")
    talk.use(north, south, ids=[shared, shared])
    prompt = talk.work()
    assert prompt.line_with("./publish north").endswith("→ exit 3")
    assert prompt.line_with("./publish south").endswith("south")


@pytest.mark.parametrize(
    "use",
    [
        Use("type_into", {"xpath": "//form/input", "text": NEW}),
        Use("send_mail", {"attachment_path": "tide.pdf", "text": NEW}),
        Use("editor", {"command": "view", "path": "tide.py", "old_str": None, "new_str": None}),
    ],
    ids=lambda use: use.name,
)
def test_a_tool_that_only_looks_like_an_edit_is_not_said_to_have_changed_a_file(use):
    talk = Talk(budget=4000)
    talk.use(Use("write", {"path": "notes.md", "content": "Spring tides."}), use)
    prompt = talk.work(150)
    assert prompt.line_with("You changed") == "You changed: notes.md"


@each_api
def test_a_failure_is_read_behind_clines_heading(api):
    talk = Cline(api)
    complaint = "The tool execution failed with the following error:\n<error>\nThe disk is full\n</error>"
    talk.use(Use("write_to_file", {"path": "tide.py", "content": NEW}, complaint))
    talk.use(Use("execute_command", COMMAND, f"Command failed with exit code 3.\nOutput:\n{LOG}"))
    prompt = talk.work()
    assert "write_to_file tide.py → failed" in prompt
    assert "./publish tides → exit 3" in prompt
    assert NEW not in prompt


def test_a_failure_is_read_when_openhands_writes_its_calls_in_text():
    talk = OpenHandsInText()
    talk.run("./publish tides", f"{LOG}\n[Command finished with exit code 3]")
    prompt = talk.work()
    assert "execute_bash ./publish tides → exit 3" in prompt
    assert "the user said" not in prompt


def test_the_output_of_a_command_that_timed_out_is_not_the_users_word():
    talk = MiniSwe()
    talk.say("```bash\n./publish tides\n```")
    talk.user(f"The last command <command>./publish tides</command> timed out and has been killed.\n{LOG}")
    prompt = talk.work()
    assert "./publish tides → failed" in prompt
    assert "start of file log" not in prompt
