import json

import pytest

from tierwise_core.apis import APIS
from tierwise_core.apis.body import Body
from tierwise_core.common.counting import rough_tokens
from tierwise_core.common.policy import Policy
from tierwise_core.common.profiles import Profile
from tierwise_core.conversation.reader import Reader
from tierwise_core.conversation.state import State
from tierwise_core.conversation.view import View
from tierwise_core.planner.advance import advance
from tierwise_core.planner.inputs import Inputs
from tierwise_core.rewrite.grading import EVERYTHING, rewrite
from tierwise_core.tiers import excerpts
from tierwise_core.tiers.placeholders import Placeholder
from tierwise_core.tiers.render import Renderer

MARKS = Placeholder("m3", readable=False)
LOG = "\n".join(f"line {n} of the build log" for n in range(300))
READER = Reader(rough_tokens)


def call(number, arguments, result, name="shell", **extra):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return [
        {"role": "assistant", "content": None, "tool_calls": [{"id": f"c{number}", "function": function}], **extra},
        {"role": "tool", "tool_call_id": f"c{number}", "content": result},
    ]


def history(*messages):
    body = {"model": "m", "messages": [{"role": "user", "content": "Fix the build."}, *messages]}
    return READER.read(Body(APIS["chat"], json.dumps(body).encode()))


def at_tier(tier, *messages):
    read = history(*messages)
    renderer = Renderer(read, Profile(name="known"), readable=False)
    for later in read.steps[:1:-1]:
        renderer.note_results(later)
    return [json.loads(raw) for raw in renderer.bucket([renderer.draft(read.steps[1], tier)]).messages]


def test_each_rung_is_smaller_than_the_one_before():
    step = call(1, {"path": "src/build.py", "content": LOG}, LOG, reasoning_content="Hmm. " * 50)
    step[0]["content"] = "I will write the file. " * 30
    sizes = [len(json.dumps(step)), *(len(json.dumps(at_tier(tier, *step))) for tier in range(1, 8))]
    assert sizes == sorted(set(sizes), reverse=True)


def test_an_excerpt_keeps_head_tail_and_errors():
    text = excerpts.excerpt(f"{LOG}\nValueError: no such table\n{LOG}\nall done", 600, MARKS)
    assert text.startswith("line 0 ") and text.endswith("all done") and "ValueError: no such table" in text
    assert len(text) < 900 and "m3" in text


def test_json_keeps_its_shape():
    rows = {"total": 10**30, "rows": [{"id": n, "note": "x " * 200} for n in range(200)]}
    outline = json.loads(excerpts.excerpt(json.dumps(rows), 800, MARKS))
    assert outline["total"] == 10**30 and outline["rows"][0]["id"] == 0 and "more" in outline["rows"][-1]


@pytest.mark.parametrize("tier", [4, 5])
def test_shortened_arguments_are_valid_and_keep_the_path(tier):
    path = "services/billing/" + "deeply/nested/" * 12 + "build.py"
    answer, _ = at_tier(tier, *call(1, {"path": path, "content": LOG}, "ok"))
    arguments = json.loads(answer["tool_calls"][0]["function"]["arguments"])
    assert arguments["path"] == path and len(arguments["content"]) < 600


def test_a_result_that_was_read_again_points_to_the_newer_one():
    _, result = at_tier(2, *call(1, {"read": "a.py"}, LOG), *call(2, {"read": "a.py"}, LOG + "changed"))
    assert result["content"] == "[tierwise: superseded by m5; m3]"


def test_the_glossary_keeps_written_lines_and_forgets_deleted_ones():
    old, new = "timeout_seconds = compute_timeout(1)", "timeout_seconds = compute_timeout(2)"
    messages = call(1, {"content": f"{LOG[:900]}\n{old}\n{LOG[:900]}"}, "see vendor/rare_module.py\n" + LOG)
    messages += call(2, {"old_string": old, "new_string": new}, LOG)
    for number in range(3, 80):
        messages += call(number, {"command": f"make {number}"}, f"{number}\n{LOG}")
    view = rewrite(Renderer(history(*messages), Profile(), readable=False), View(), EVERYTHING, 3000)
    (text,) = [bucket.messages[0].decode() for bucket in view.buckets if bucket.kind == "glossary"]
    assert new in text and old not in text and "vendor/rare_module.py" in text


def test_a_young_rewrite_leaves_older_buckets_as_they_are():
    messages = [message for n in range(90) for message in call(n, {"command": f"make {n}"}, f"{n}\n{LOG}")]
    first = rewrite(Renderer(history(*messages[:140]), Profile(), False), View(), EVERYTHING, 20_000)
    second = rewrite(Renderer(history(*messages), Profile(), False), first, 2, 20_000)
    old = tuple(bucket for bucket in first.buckets if bucket.start < first.whole_from)
    assert second.buckets[: len(old)] == old and second.whole_from > first.whole_from


def test_tiers_fall_with_age_and_never_rise():
    messages, state, tiers = [], State(), []
    for number in range(150):
        messages += call(number, {"command": f"make {number}"}, f"{number}\n{LOG[: 37 * number % 3000]}")
        read = history(*messages)
        state = advance(read, state, Policy(budget=12_000), Inputs(number)).state
        earlier, tiers = tiers, [state.view.tier_at(index) for index in range(1, len(read))]
        assert tiers == sorted(tiers, reverse=True)
        assert all(now >= before for now, before in zip(tiers, earlier, strict=False))
        assert state.view.tokens(read) <= 12_000
    assert tiers[0] == 8
