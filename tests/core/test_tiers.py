import json
import re

import pytest

from tests.support import text_of
from tierwise_core.agents.records import records_of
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
from tierwise_core.planner.limits import aim_for
from tierwise_core.rewrite.assembling import rewrite
from tierwise_core.rewrite.boundaries import boundaries
from tierwise_core.rewrite.grading import Grader
from tierwise_core.tiers import digests, excerpts, log_lines
from tierwise_core.tiers.ladder import DIGEST, LADDER, SUMMARY
from tierwise_core.tiers.placeholders import Placeholder
from tierwise_core.tiers.render import Renderer
from tierwise_core.tiers.shapes import Shaping

MARKS = Placeholder("m3", readable=False)
LOG = "\n".join(f"line {n} of the build log" for n in range(300))
READER = Reader(rough_tokens)
VOCABULARY = Policy().features.vocabulary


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
    """The first step, as it is sent at a tier when none of it belongs to the working state."""
    read = history(*messages)
    step = read.steps[1]
    record = records_of(read, VOCABULARY)[step]
    if tier >= DIGEST:
        lines = digests.step_lines(read, step, record, LADDER[tier].prose_chars, readable=False)
        return log_lines.joined(lines)
    renderer = Renderer(read, Profile(name="known"), readable=False)
    bucket = renderer.shaped(step, Shaping(record, tier, kept=set()))
    return [json.loads(raw) for raw in bucket.messages]


def rewritten(messages, limit, profile, earlier=None, start=1):
    read = history(*messages)
    grader = Grader(read, earlier or View(), aim_for(read, limit), VOCABULARY)
    return rewrite(Renderer(read, profile, readable=False), grader, start)


def builds(count):
    return [message for n in range(count) for message in call(n, {"command": f"make {n}"}, f"{n}\n{LOG}")]


def test_each_rung_is_smaller_than_the_one_before():
    step = call(1, {"command": "make", "input": LOG}, LOG, reasoning_content="Hmm. " * 50)
    step[0]["content"] = "I will run the build. " * 90
    sizes = [len(json.dumps(step)), *(len(json.dumps(at_tier(tier, *step))) for tier in range(1, SUMMARY))]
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


def test_a_call_that_was_made_again_keeps_its_own_result():
    first = call(1, {"command": "make"}, LOG)
    again = call(2, {"command": "make"}, LOG + "changed")
    assert at_tier(2, *first, *again) == at_tier(2, *first)
    assert at_tier(2, *first)[1]["content"].startswith("line 0 ")


def test_the_glossary_keeps_names_only_and_none_from_a_failed_edit():
    script = f"{LOG[:900]}\ntimeout_seconds = compute_timeout(-1)\n{LOG[:900]}"
    messages = builds(1) + call("a", {"command": script}, "see vendor/rare_module.py\n" + LOG)
    edit = {"path": "a.py", "old_string": "pass", "new_string": "never_written()"}
    messages += call("b", edit, "Error: String to replace not found in file.", name="edit")
    view = rewritten([*messages, *builds(40)[2:]], 20_000, Profile())
    seen = text_of([json.loads(raw) for bucket in view.buckets for raw in bucket.messages])
    names = re.search(r"for their spelling only.*\n(.*)", seen)[1].split()
    assert {"timeout_seconds", "compute_timeout", "vendor/rare_module.py"} <= set(names)
    assert all(re.fullmatch(r"[\w./-]+", name) for name in names)
    assert "never_written" not in seen


@pytest.mark.parametrize("profile", [Profile(), Profile(markers="cache_control")], ids=["joined", "marked"])
def test_a_rewrite_from_a_boundary_leaves_what_is_before_it_as_it_is(profile):
    first = rewritten(builds(70), 20_000, profile)
    assert boundaries(first)
    for start in boundaries(first):
        second = rewritten(builds(90), 20_000, profile, first, start)
        *older, last = [raw for bucket in first.buckets if bucket.start < start for raw in bucket.messages]
        *kept, now = [raw for bucket in second.buckets if bucket.start < start for raw in bucket.messages]
        assert kept == older
        if profile.markers:
            assert now == last
        else:  # a prefix cache loses nothing when text is joined to the last message
            assert now.startswith(last.removesuffix(b'"}'))
        assert second.whole_from > first.whole_from


def test_tiers_fall_with_age_and_never_rise():
    messages, state, tiers = [], State(), []
    for number in range(300):
        messages += call(number, {"command": f"make {number}"}, f"{number}\n{LOG[: 37 * number % 3000]}")
        read = history(*messages)
        state = advance(read, state, Policy(budget=6000), Inputs(number)).state
        earlier, tiers = tiers, [state.view.tier_at(index) for index in range(1, len(read))]
        assert tiers == sorted(tiers, reverse=True)
        assert all(now >= before for now, before in zip(tiers, earlier, strict=False))
        assert state.view.tokens(read) <= 6000
    assert tiers[0] == SUMMARY
