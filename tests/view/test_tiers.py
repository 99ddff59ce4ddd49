"""What the model still sees of a long history."""

import json
import re

import pytest

from tests.support import BUDGET, assert_append_only, marks, prose, raw_messages, rewrites, source_file, text_of, tool
from tierwise.simulator import Answer, Raw


def results(exchange):
    """Each result, without the log or the glossary that may be joined to it."""
    texts = [text_of(message["content"]) for message in exchange.messages if message["role"] == "tool"]
    return [re.split(r"\n\n\[tierwise: (?:log of earlier steps|names from the steps)", text)[0] for text in texts]


def everything_sent(agent):
    return [message for exchange in agent.exchanges for message in exchange.messages]


def test_fidelity_falls_with_age(agent):
    agent.work(40, thinking=True)
    seen = text_of(agent.work_until_rewritten(thinking=True).messages)
    whole = [source_file(step) in seen for step in range(1, agent.steps)]
    assert whole == sorted(whole)
    assert (whole[0], whole[-1]) == (False, True)
    assert prose("thought 1", 40) not in seen


def test_what_was_shortened_never_grows_back(agent):
    agent.work(50)
    for step in range(1, 40):
        whole = [source_file(step) in text_of(exchange.messages) for exchange in agent.exchanges[step:]]
        assert whole == sorted(whole, reverse=True)


def test_an_excerpt_keeps_the_head_the_tail_and_error_lines(start_proxy):
    agent = start_proxy(budget=24_000).agent()
    agent.say("Run the tests.", Answer(calls=[tool("run", command="pytest 0")]))
    for n in range(1, 40):
        log = f"{source_file(f'{n}a', 700)}\nValueError: bad total {n}\n{source_file(f'{n}b', 700)}"
        agent.report(log, then=Answer(calls=[tool("run", command=f"pytest {n}")]))
    shortened = [text for exchange in rewrites(agent.exchanges) for text in results(exchange) if marks(text)]
    assert any(
        re.search(r"start of file (\d+)a.*ValueError: bad total \1\n.*end of file \1b", t, re.S) for t in shortened
    )


def test_an_excerpt_of_json_is_still_json(start_proxy):
    agent = start_proxy(budget=24_000).agent()
    agent.say("List the orders.", Answer(calls=[tool("run", page=0)]))
    for page in range(1, 40):
        orders = [{"id": page * 100 + n, "note": prose(n, 20)} for n in range(50)]
        agent.report(json.dumps({"orders": orders, "next": page}), then=Answer(calls=[tool("run", page=page)]))
    excerpts = [t for e in rewrites(agent.exchanges) for t in results(e) if marks(t) and len(t) > 300]  # not stubs
    assert excerpts
    assert all(json.loads(text).keys() >= {"orders", "next"} for text in excerpts)


def test_a_mark_names_the_message_that_it_stands_for(agent):
    agent.work(12)
    exchange = agent.work_until_rewritten()
    originals = exchange.body["messages"]
    position = {message.get("tool_call_id"): index for index, message in enumerate(originals)}
    offsets = {
        int(re.search(r"\bm(\d+)", mark)[1]) - position[message["tool_call_id"]]
        for message in everything_sent(agent)
        if message["role"] == "tool"
        for mark in marks(message)[:1]
        if not text_of(message["content"]).startswith(source_file(position[message["tool_call_id"]] // 2))
    }
    assert len(offsets) == 1


def test_long_arguments_shrink_inside_valid_json(agent):
    agent.say("Write the modules.", Answer(calls=[tool("write", path="0.py", text="pass")]))
    for n in range(1, 40):
        agent.report("Written.", then=Answer(calls=[tool("write", path=f"{n}.py", text=source_file(n))]))
    arguments = [
        json.loads(c["function"]["arguments"]) for m in everything_sent(agent) for c in m.get("tool_calls", [])
    ]
    assert marks(arguments)
    assert agent.exchanges[-1].history_tokens <= BUDGET


def test_old_images_leave_a_stub(proxy):
    agent = proxy.agent(model="local")  # it has no price, so the budget holds however often that takes a rewrite
    for n in range(25):
        image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{'QUJD' * 2000}{n:04}"}}
        last = agent.say([{"type": "text", "text": f"Screenshot {n}."}, image], Answer(prose(n, 100)))
    assert last.messages[-1] == last.body["messages"][-1]
    assert text_of(last.messages).count("data:image/png") < 12
    assert marks(last.messages)


def test_digests_go_in_user_or_tool_messages_and_say_what_was_run(agent):
    agent.work(60)
    last = agent.work_until_rewritten()
    assert len(last.messages) < len(last.body["messages"]) / 2
    own_words = text_of([m["content"] for m in last.messages if m["role"] == "assistant"])
    assert "src/module_" not in own_words
    assert "src/module_" in text_of([m["content"] for m in last.messages if m["role"] != "assistant"])


def test_what_the_user_typed_outlives_the_rest(agent):
    agent.work(2)
    agent.finish()
    agent.say("Never touch the billing tables, whatever happens.")
    assert "Never touch the billing tables, whatever happens." in text_of(agent.work(60)[-1].messages)


def test_instructions_and_the_opening_request_stay_whole(proxy):
    agent = proxy.agent(system=prose("system", 300))
    agent.say(prose("task", 400))
    rule = {"role": "developer", "content": prose("rule", 200)}
    agent.work(2)
    agent.add_results("ok")
    agent.history.append(rule)
    last = agent.work(60)[-1]
    assert last.messages[0] == {"role": "system", "content": agent.system}
    assert prose("task", 400) in text_of(last.messages[1])
    assert rule in last.messages


def test_tool_output_in_user_messages_shrinks_too(proxy):
    agent = proxy.agent(tools=())
    agent.say("Fix the bug.", Answer("```bash\ncat 0.py\n```"))
    for n in range(1, 40):
        last = agent.say(f"<output>\n{source_file(n)}\n</output>", Answer(f"```bash\ncat {n}.py\n```"))
    assert last.history_tokens <= BUDGET < last.tokens("received") / 2
    assert "tools" not in last.sent.body


def test_the_glossary_keeps_names_that_the_model_used(agent):
    agent.say("Fix the bug.", Answer(calls=[tool("run", command="ls")]))
    for n in range(3):
        script = f"{source_file(n, 300)}\nreconcile_ledger_v2('conf/rates_2026.toml')\n{source_file(-n, 300)}"
        agent.report("ok", then=Answer(calls=[tool("write", path="job.py", text=script)]))
    agent.work(15)
    seen = text_of(agent.work_until_rewritten().messages)
    assert "reconcile_ledger_v2" in seen
    assert "conf/rates_2026.toml" in seen


@pytest.mark.parametrize("kind", ["tools", "talk"])
def test_a_history_of_any_length_fits_the_budget(agent, kind):
    for n in range(1500):
        if kind == "talk":
            agent.history += [{"role": "user", "content": prose(n)}, {"role": "assistant", "content": prose(-n)}]
        else:
            call = {
                "id": f"c{n}",
                "type": "function",
                "function": {"name": "read", "arguments": f'{{"path":"{n}.py"}}'},
            }
            agent.history += [{"role": "user", "content": "Read them all."}] if n == 0 else []
            agent.history.append({"role": "assistant", "content": None, "tool_calls": [call]})
            agent.history.append({"role": "tool", "tool_call_id": f"c{n}", "content": source_file(n, 60)})
    exchange = agent.say("What now?")
    assert (exchange.action, exchange.messages[-1]["content"]) == ("rewritten", "What now?")
    assert exchange.sent.usage.prompt <= BUDGET


def test_a_result_larger_than_the_window_is_excerpted_when_first_seen(start_proxy, provider):
    provider.window = 16_000
    agent = start_proxy(models={"gpt-*": {"window": 16_000}}).agent()
    agent.work()
    first = agent.report(source_file("huge", 60_000), then=Answer(calls=[tool("run")]))
    [excerpt] = results(first)
    assert len(first.attempts) == 1
    assert marks(excerpt) and "start of file huge" in excerpt and "end of file huge" in excerpt
    assert_append_only([first, agent.finish()])


def test_a_result_over_the_budget_but_inside_the_window_is_seen_whole_once(agent):
    agent.work(3)
    large = source_file("large", 2 * BUDGET)
    assert results(agent.report(large, then=Answer(calls=[tool("run")])))[-1] == large
    assert agent.work(2)[-1].history_tokens <= BUDGET


def test_the_same_conversation_gives_the_same_bytes(start_proxy, tmp_path):
    first = start_proxy().agent()
    first.work(30)
    second = start_proxy(data_dir=tmp_path / "other").agent()
    for exchange in first.exchanges:
        recorded = exchange.sent.response
        assert raw_messages(second.post(exchange.raw, Raw(200, recorded)).sent.raw) == raw_messages(exchange.sent.raw)
