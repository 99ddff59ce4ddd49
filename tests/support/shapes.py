"""Stretches of history that are legal, and easy to break. Each takes a number that makes its ids and text unique."""

import itertools
import json

import zstandard

from tests.support.checks import assert_append_only, rewrites
from tests.support.generated import Improviser
from tests.support.material import prose, source_file
from tests.support.proxy import SHORT_SHARE
from tierwise.simulator.signatures import encrypted_reasoning

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptV"


def user(*content):
    return {"role": "user", "content": content[0] if isinstance(content[0], str) else list(content)}


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def text(words):
    return {"type": "text", "text": words}


def tool_use(n, **fields):
    return {"type": "tool_use", "id": f"toolu_x{n}", "name": "read", "input": {"path": f"src/x{n}.py"}} | fields


def tool_result(n, *blocks):
    return {"type": "tool_result", "tool_use_id": f"toolu_x{n}", "content": list(blocks) or source_file(n, 250)}


def server_tool_use(n, name="web_search"):
    return {"type": "server_tool_use", "id": f"srvtoolu_{n}", "name": name, "input": {"query": prose(n, 150)}}


def server_result(n, name="web_search"):
    content = [{"type": "web_search_result", "title": prose(n, 60), "encrypted_content": f"{n}{PIXEL * 8}"}]
    return {"type": f"{name}_tool_result", "tool_use_id": f"srvtoolu_{n}", "content": content}


def _script_calls_tools(n):
    caller = {"type": "code_execution_20260120", "tool_id": f"srvtoolu_{n}"}
    return [
        assistant(server_tool_use(n, "code_execution"), tool_use(n, caller=caller)),
        user(tool_result(n)),
        assistant(tool_use(f"{n}b", caller=caller)),
        user(tool_result(f"{n}b")),
        assistant(server_result(n, "code_execution"), text(prose(n))),
    ]


def _picture(n):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}}
    return [assistant(tool_use(n)), user(tool_result(n, text(f"Screenshot {n}"), image))]


MESSAGES = {
    "server_tool": lambda n: [assistant(server_tool_use(n), server_result(n), text(prose(n)))],
    "paused_server_tool": lambda n: [assistant(server_tool_use(n)), assistant(server_result(n), text(prose(n)))],
    "server_tool_waits_for_ours": lambda n: [
        assistant(server_tool_use(n), tool_use(n)),
        user(tool_result(n)),
        assistant(server_result(n), text(prose(n))),
    ],
    "script_calls_tools": _script_calls_tools,
    "answer_in_several_messages": lambda n: [
        assistant(text(prose(n))),
        assistant(tool_use(n)),
        assistant(tool_use(f"{n}b")),
        user(tool_result(n)),
        user(tool_result(f"{n}b")),
    ],
    "text_after_results": lambda n: [assistant(tool_use(n)), user(tool_result(n), text(prose(n)))],
    "system_message": lambda n: [
        assistant(tool_use(n)),
        user(tool_result(n)),
        {"role": "system", "content": f"Rule {n}."},
        assistant(text(prose(n))),
    ],
    "tool_reference": lambda n: [
        assistant(tool_use(n)),
        user(tool_result(n, text(prose(n, 300)), {"type": "tool_reference", "tool_name": f"deferred_{n}"})),
    ],
    "image": _picture,
}


def reasoning(n):
    summary = [{"type": "summary_text", "text": prose(n, 60)}]
    return {
        "type": "reasoning",
        "id": f"rs_{n}",
        "summary": summary,
        "encrypted_content": encrypted_reasoning(f"rs_{n}"),
    }


def said(n, phase="final_answer"):
    content = [{"type": "output_text", "text": prose(n, 100), "annotations": []}]
    return {"type": "message", "id": f"msg_rs_{n}", "role": "assistant", "phase": phase, "content": content}


def call(n, which="a", kind="function_call", **fields):
    given = {"name": "read", "arguments": json.dumps({"path": f"src/x{n}.py"})} if kind == "function_call" else {}
    return {"type": kind, "id": f"fc_{which}_rs_{n}", "call_id": f"call_{which}{n}"} | given | fields


def output(n, which="a", kind="function_call_output", **fields):
    return {"type": kind, "call_id": f"call_{which}{n}"} | (fields or {"output": source_file(f"{which}{n}", 250)})


def _program(n):
    caller = {"type": "program", "caller_id": f"call_p{n}"}
    return [
        reasoning(n),
        call(n, "p", "program", code=source_file(n, 50), fingerprint=PIXEL),
        call(n, "a", caller=caller),
        output(n, "a") | {"caller": caller},
        call(n, "b", caller=caller, id=None),
        output(n, "b") | {"caller": caller},
        output(n, "p", "program_output", result="3", status="completed"),
    ]


RESPONSES = {
    "phase": lambda n: [reasoning(n), said(n, "commentary"), call(n, namespace="files"), output(n)],
    "custom_call": lambda n: [
        reasoning(n),
        call(n, kind="custom_tool_call", name="apply_patch", input=source_file(n, 200)),
        output(n, kind="custom_tool_call_output"),
    ],
    "shell_call": lambda n: [
        reasoning(n),
        call(n, kind="shell_call", action={"commands": ["ls"]}),
        output(n, kind="shell_call_output", output=[{"stdout": source_file(n, 250), "stderr": ""}]),
    ],
    "server_tool": lambda n: [reasoning(n), {"type": "web_search_call", "id": f"ws_rs_{n}"}, said(n)],
    "each_output_after_its_call": lambda n: [reasoning(n), call(n), output(n), call(n, "b"), output(n, "b")],
    "developer_message_before_output": lambda n: [
        reasoning(n),
        call(n),
        {"role": "developer", "content": f"Rule {n}."},
        output(n),
    ],
    "user_message_before_output": lambda n: [reasoning(n), call(n), user(prose(n)), output(n)],
    "program": _program,
    "tool_search": lambda n: [
        reasoning(n),
        call(n, "s", "tool_search_call", arguments={"query": "files"}),
        output(n, "s", "tool_search_output", tools=[{"type": "function", "name": f"deferred_{n}"}]),
        call(n),
        output(n),
    ],
    "configuration": lambda n: [
        reasoning(n),
        said(n),
        {"type": "configuration_update", "reasoning": {"effort": "low"}},
        {"type": "additional_tools", "role": "developer", "tools": [{"type": "function", "name": f"extra_{n}"}]},
    ],
    "image": lambda n: [
        reasoning(n),
        call(n),
        output(n, output=[{"type": "input_image", "image_url": f"data:image/png;base64,{PIXEL}"}]),
    ],
}

_PINNED = ("tool_reference", "tool_search_output", "configuration_update", "additional_tools", "compaction")


def objects(value):
    """Every object inside a JSON value."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for inner in value if isinstance(value, list) else ():
        yield from objects(inner)


def of_type(value, *types):
    return [found for found in objects(value) if found.get("type") in types]


def plain(value, without=()):
    """Less cache markers and blocks of some types, and with a lone text block as a string."""
    if isinstance(value, dict):
        return {k: plain(v, without) for k, v in value.items() if k not in ("cache_control", "prompt_cache_breakpoint")}
    if not isinstance(value, list):
        return value
    kept = [plain(inner, without) for inner in value if not (isinstance(inner, dict) and inner.get("type") in without)]
    is_text = len(kept) == 1 and isinstance(kept[0], dict) and kept[0].keys() == {"type", "text"}
    return kept[0]["text"] if is_text else kept


def pinned(history):
    """What must reach the provider whole and in order, however old it is."""
    found = objects(plain(history))
    return [one for one in found if one.get("role") in ("system", "developer") or one.get("type") in _PINNED]


def archived(proxy, conversation):
    """A conversation's history, with the items of each answer laid flat."""
    rows = proxy.archive.sql(
        """
        WITH RECURSIVE chain AS (
            SELECT nodes.* FROM nodes JOIN conversations ON nodes.id = head WHERE conversations.id = ?
            UNION ALL SELECT nodes.* FROM nodes JOIN chain ON nodes.id = chain.parent
        )
        SELECT data FROM chain JOIN blobs ON hash = message ORDER BY position
        """,
        conversation,
    )
    return [item for (data,) in rows for item in json.loads(b"[%b]" % zstandard.decompress(data))]


def repeat(agent, shape, until_rewrites=4):
    """A history of little but one shape, so that tiers begin and end in the middle of it if they can."""
    agent.history.append(user("Find out why the totals are wrong."))
    for n in range(1000, 1080):
        agent.history += [*shape(n), user(prose(f"next {n}", n * 37 % 90))]
        exchange = agent.post(json.dumps(agent.body()).encode())
        assert pinned(exchange.messages) == pinned(agent.history)
        if len(rewrites(agent.exchanges)) == until_rewrites:
            return assert_append_only(agent.exchanges)
    raise AssertionError("too few rewrites")


def improvise(proxy, agent, seed, shapes, after_answer=lambda rng: None, requests=24):
    """A random conversation with the shapes mixed in, held to the first four promises at each request."""
    improviser, numbers = Improviser(agent, seed, thinking=seed % 2 == 0), itertools.count(1000)
    rng, hidden = improviser.rng, ("thinking", "redacted_thinking")
    for _ in range(requests):
        if agent.history and rng.random() < 0.4:
            if agent.open_calls:
                agent.add_results(*(improviser.result() for _ in agent.open_calls))
            agent.history += [user(improviser.words()), *rng.choice(list(shapes.values()))(next(numbers))]
        if rng.random() < 0.05:
            proxy.clock.advance(hours=2)
        exchange = improviser.step()
        asked, sent = exchange.body.get("messages") or exchange.body["input"], exchange.messages

        assert plain(archived(proxy, exchange.conversation), hidden) == plain(agent.history, hidden)
        assert [attempt.refusal for attempt in exchange.attempts] == [None]
        if not rewrites(agent.exchanges) and exchange.tokens("received") < proxy.settings["budget"] * SHORT_SHARE:
            assert exchange.sent.raw == exchange.raw
        assert pinned(sent) == pinned(asked)
        assert (plain(sent[0]), plain(sent[-1])) == (plain(asked[0]), plain(asked[-1]))
        assert exchange.sent.body["tools"][: len(agent.tools)] == exchange.body["tools"]
        after_answer(rng)
    assert rewrites(agent.exchanges)
    assert_append_only(agent.exchanges)
