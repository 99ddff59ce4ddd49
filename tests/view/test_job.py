"""What says what the job is stays in view: the task, rules, answers, refusals, the plan, todos, skills and reports."""

import pytest

from tests.support.material import prose
from tests.support.variants import each_api
from tests.view.talk import DAY, SUMMARY, Cline, MiniSwe, Talk, Use

WISH = "leave the tables of the outer harbour as they are"
BRIEF = "\n".join(f"{number}. {prose(number)}" for number in range(40))
BURIED_WISH = f"{BRIEF[:900]} {WISH} {BRIEF[:900]}"
NESTED_RULES = f"--- Newly Discovered Project Context ---\n{BURIED_WISH}\n--- End Project Context ---"
ITEMS = [("Convert the north coast", "completed"), ("Convert the estuary", "pending")]


def todos(text_field):
    return [{text_field: text, "status": status} for text, status in ITEMS]


THROUGH_TOOLS = {
    "opencode-answer": Use("question", {"questions": [{"question": "Which?"}]}, f'"Which?"="{WISH}"'),
    "opencode-refusal": Use("bash", {"command": "rm -r old"}, f"The user rejected permission to use this: {WISH}"),
    "opencode-skill": Use("skill", {"name": "tides"}, f"{BRIEF}\n{WISH}\n{BRIEF}"),
    "opencode-report": Use("task", {"prompt": "Look around."}, f"{BRIEF}\n{WISH}\n{BRIEF}"),
    "pi-skill": Use("read", {"path": "skills/tides/SKILL.md"}, f"{BRIEF}\n{WISH}\n{BRIEF}"),
    "gemini-answer": Use("ask_user", {"questions": []}, f'{{"answers": {{"0": "{WISH}"}}}}'),
    "gemini-refusal": Use("write_file", {"file_path": "a.py"}, f'{{"error": "[Operation Cancelled] Reason: {WISH}"}}'),
    "gemini-report": Use("invoke_agent", {"prompt": "Look around."}, f"{BRIEF}\n{WISH}\n{BRIEF}"),
    "gemini-plan-refused": Use("exit_plan_mode", {}, f"Plan rejected. User feedback: {BURIED_WISH}"),
    "gemini-nested-rules": Use("list_directory", {"dir_path": "src"}, f"{BRIEF}\n\n{NESTED_RULES}"),
    "claude-code-plan": Use("ExitPlanMode", {"plan": f"{BRIEF}\n{WISH}\n{BRIEF}"}, "The plan is approved."),
    "unknown-answer": Use("askHuman", {"text": "Which?"}, WISH),
    "unknown-report": Use("delegate_work", {"to": "surveyor"}, f"{BRIEF}\n{WISH}\n{BRIEF}"),
}


@each_api
@pytest.mark.parametrize("kind", THROUGH_TOOLS)
def test_what_came_through_a_tool_stays_whole_and_never_speaks_as_the_user(api, kind):
    talk = Talk(api)
    talk.use(THROUGH_TOOLS[kind])
    prompt = talk.work()
    assert WISH in prompt
    assert WISH not in "".join(prompt.said_by("user"))


TODO_LISTS = {
    "opencode": Use("todowrite", {"todos": todos("content")}),
    "gemini": Use("write_todos", {"todos": todos("description")}),
    "openhands": Use("task_tracker", {"command": "plan", "task_list": todos("title")}),
    "unknown": Use("set_agenda", {"items": todos("text")}),
}


@each_api
@pytest.mark.parametrize("client", TODO_LISTS)
def test_the_todo_list_stays_with_its_statuses(api, client):
    talk = Talk(api)
    talk.use(TODO_LISTS[client])
    talk.use(Use("update_buoys", {"buoys": [{"id": 4, "status": "adrift"}]}))
    line = talk.work().line_with("Convert the estuary")
    assert line.index("completed") < line.index("estuary") < line.index("pending")


def test_gemini_clis_tracked_tasks_stay_until_they_are_closed():
    talk = Talk()
    for task, title in (("1a2b3c", "North coast"), ("d4e5f6", "Estuary")):
        arguments = {"title": title, "type": "task", "description": f"{BRIEF[:900]} chart {task} {BRIEF[:900]}"}
        talk.use(Use("tracker_create_task", arguments, f"Created task {task}: {title}"))
    talk.use(Use("tracker_update_task", {"id": "1a2b3c", "status": "closed"}))
    prompt = talk.work()
    assert "chart d4e5f6" in prompt and "chart 1a2b3c" not in prompt


@each_api
def test_cline_keeps_its_checklist_and_the_users_feedback(api):
    talk = Cline(api)
    talk.use(Use("list_files", {"path": ".", "task_progress": "- [ ] North coast\n- [ ] Estuary"}))
    talk.use(Use("list_files", {"path": "src", "task_progress": "- [x] North coast\n- [ ] Estuary"}))
    talk.use(
        Use("read_file", {"path": "keys.txt"}, f"The user denied this operation.\n<feedback>\n{WISH}\n</feedback>")
    )
    talk.run("ls", f"{BRIEF}\n<feedback>\nuse metres\n</feedback>\n{BRIEF}")
    prompt = talk.work()
    assert "- [x] North coast\n- [ ] Estuary" in prompt
    assert "- [ ] North coast" not in prompt
    assert WISH in prompt
    assert "use metres" in prompt


@pytest.mark.parametrize(
    "nudge",
    [
        ["go on"],
        ["Please continue from where you left off."],
        ["Продолжай, пожалуйста, дальше."],
        ["ありがとう、そのまま続けてください。"],
        ["[Request interrupted by user for tool use]", "ok"],
        ["<turn_aborted>The user stopped the last turn on purpose.</turn_aborted>", "ok"],
    ],
    ids=["short", "polite", "russian", "japanese", "claude-code-interrupted", "codex-interrupted"],
)
def test_a_long_task_outlasts_being_told_to_go_on(nudge):
    talk = Talk(task="hello")
    talk.say("Hello.")
    talk.user(BRIEF)
    talk.work(20)
    talk.say("Half of it is done.")
    for text in nudge:
        talk.user(text)
    assert BRIEF in talk.work(150)


def test_a_long_paste_gives_way_once_its_task_is_long_over():
    talk = Talk(task="hello")
    talk.say("Hello.")
    talk.user(BRIEF)
    talk.say("It is done.")
    talk.user("Now for something else: build every target, and tell me which are slow.")
    assert BRIEF not in talk.work(150)


REMINDER = "<system-reminder>The date has changed.</system-reminder>"


@each_api
@pytest.mark.parametrize(
    "texts",
    [
        [REMINDER, WISH],
        [f"{REMINDER}\n{WISH}\n{REMINDER}"],
        [f"[Image #1] {WISH}"],
        [f"[chart](a.png): {WISH}"],
        [f'{{"depth": 3}} {WISH}'],
    ],
    ids=["after-a-reminder", "between-reminders", "after-an-image", "after-a-link", "after-json"],
)
def test_a_reply_to_an_answer_that_ends_in_code_is_the_users_word(api, texts):
    talk = Talk(api, budget=4000)
    talk.say("You could run this:\n```bash\n./convert --all\n```")
    talk.user(*texts)
    prompt = talk.work(150)
    assert WISH in "".join(prompt.said_by("user"))
    assert "bash ./convert" not in prompt


@each_api
def test_the_job_stays_beside_a_summary(api):
    talk = Talk(api, budget=8000)
    talk.say("Either 1, convert in place, or 2, write copies beside the old tables.")
    talk.user("2, und lösche bitte keine der alten Dateien")
    talk.use(TODO_LISTS["opencode"], THROUGH_TOOLS["opencode-refusal"])
    talk.use(Use("write", {"path": "coast/north.csv", "content": BRIEF}))
    talk.work()
    talk.summarise()
    prompt = talk.work(20)
    for text in (SUMMARY, "write copies beside", "lösche bitte keine", "Convert the estuary", WISH, "north.csv"):
        assert text in prompt


def test_a_failing_check_stays_until_it_is_run_again():
    error = "FAILED tests/test_neap.py::test_range - expected 2.1"
    talk = MiniSwe()
    talk.run(
        "cat > neap.py <<'EOF'\nRANGE = 2\nEOF\npytest", f"{BRIEF}\n{error}\nFAILED too: test_ebb\n{BRIEF}", code=1
    )
    assert "test_ebb" in talk.work()
    talk.run("pytest", "2 passed")
    assert "FAILED too" not in talk.work()


@each_api
def test_a_plain_chat_keeps_its_rules_and_is_shown_only_real_answers(api):
    talk = Talk(api, "Kerro vuorovedestä.", budget=8000)
    answers = [prose(f"answer {number}", 300) for number in range(60)]
    for number, answer in enumerate(answers):
        talk.say(answer)
        talk.user("Vastaa aina suomeksi." if number == 3 else f"Entä satama {number}?")
    prompt = talk.send(pause=DAY)
    assert talk.decision.action == "rewritten"
    assert "Vastaa aina suomeksi." in prompt
    assert set(prompt.said_by("assistant")) < set(answers)
