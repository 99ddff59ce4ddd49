"""Whatever a call or a result holds, the history is still rewritten, and no line of ours grows with it."""

import pytest

from tests.support.variants import each_api
from tests.view.talk import DAY, Cline, MiniSwe, Talk, Use

VALUES = [None, True, 0, 1.5, 10**40, "", "half \ud83d", [], [None, 2.5], {}, {"a": {"b": [{}]}}]
ARGUMENTS = {
    "Bash": ["command"],
    "shell": ["command"],
    "Read": ["file_path", "offset"],
    "Edit": ["file_path", "new_string"],
    "apply_patch": ["input"],
    "TaskUpdate": ["taskId", "status"],
    "TodoWrite": ["todos"],
    "ExitPlanMode": ["plan"],
    "editor": ["command", "path", "content"],
}


@each_api
@pytest.mark.parametrize("value", VALUES, ids=ascii)
def test_an_argument_may_be_of_any_type(api, value):
    talk = Talk(api)
    for name, arguments in ARGUMENTS.items():
        talk.use(Use(name, dict.fromkeys(arguments, value), "Error: half \ud83d"))
        talk.use(Use(name, dict.fromkeys(arguments, value)))
        if api != "anthropic":
            talk.use(Use(name, value))
    prompt = talk.work(20)
    assert "m4 Bash" in prompt
    assert "Raw" not in prompt


# A pattern that is quadratic in any of these would take minutes.
LONG = {
    "blank-lines": "\n" * 300_000 + "end",
    "one-line": "a." * 100_000,
    "digits": "Exit code " + "7" * 100_000,
    "open-tags": "<answer> <br>" * 40_000 + "</p>",
    "backticks": "`" * 200_000,
    "folders": "a/" * 100_000,
}


@pytest.mark.parametrize("agent", [Talk, Cline, MiniSwe])
@pytest.mark.parametrize("kind", LONG)
def test_a_long_text_of_any_shape_leaves_a_short_line(agent, kind):
    text = LONG[kind]
    talk = agent()
    talk.run("pytest", text)
    talk.run(text, "ok")
    if agent is not MiniSwe:
        talk.use(Use("write_to_file", {"path": text, "content": text}))
    talk.run("pytest", "3 passed")
    prompt = talk.work()
    assert len(prompt.text) < 30_000


def test_thousands_of_steps_on_one_file_and_on_namesakes_fit_the_budget():
    talk = Talk()
    for number in range(1500):
        talk.use(Use("read", {"path": "tide.py", "offset": number + 1}, f"line {number} " * 30))
        talk.use(Use("read", {"path": f"part{number}/index.ts"}, "export {}"))
    talk.send(pause=DAY)
    assert talk.decision.planned < talk.policy.budget
