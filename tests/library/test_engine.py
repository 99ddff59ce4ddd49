"""The library as an app uses it, in each API and with the official SDKs."""

import json

import anthropic
import openai
import pytest

from tests.library.apps import App
from tests.recall.scenes import FILE, OURS, READ, SECRET, tool_names
from tests.steering.scenes import Summariser
from tests.support import CLIENT_HEADER, text_of, tool
from tests.support.archive import Archive
from tests.support.wires import WIRES
from tierwise import Engine, Policy, Reply, Request, Scope, Settings
from tierwise.archive.tables import request_events
from tierwise.simulator import Answer, Raw, flavours
from tierwise_core.common.format2 import Failure

BUDGET = 4000
HELLO = {"model": "gpt-5.4", "messages": [{"role": "user", "content": "Hello"}]}


@pytest.fixture
async def engine(tmp_path, clock):
    async with Engine(Settings(data_dir=tmp_path, budget=BUDGET), clock=clock) as engine:
        yield engine


@pytest.fixture
def archive(tmp_path, store_url):
    return Archive(tmp_path, store_url)


@pytest.fixture(params=WIRES)
async def app(request, engine, provider):
    if request.param == "anthropic":
        provider.flavour = flavours.ANTHROPIC
    provider.improvise = Summariser(provider)
    app = App(engine, provider, request.param)
    async with app.client:
        yield app


def actions(replies):
    return {reply.action for reply in replies}


async def test_the_model_reads_an_original_in_a_round_that_the_app_never_sees(app, provider):
    await app.work(1)
    await app.report(FILE, Answer(calls=[tool("read")]))
    await app.work(14)
    reply = await app.report("ok", Answer(calls=[READ]), Answer("Found it."))

    first, second = app.sends
    assert SECRET not in first.body.decode()
    assert SECRET in second.body.decode()
    assert "Found it." in text_of(reply.body)
    assert "context_read" not in json.dumps(reply.body)
    assert reply.conversation == first.conversation is not None
    assert "context_ask" not in tool_names(provider.requests[-1])
    assert provider.side_calls == []


async def test_with_ask_model_there_are_summaries_and_a_sub_agent(app, provider):
    app.options["ask_model"] = app.ask_model
    await app.work_until(lambda: provider.side_calls)
    await app.work_until(lambda: "the ledger rounds too early" in text_of(provider.requests[-1].body))
    assert set(OURS) < set(tool_names(provider.requests[-1]))


async def test_a_stand_in_of_shadow_mode_does_not_keep_the_real_summary_from_being_made(app, provider, archive):
    app.options["ask_model"] = app.ask_model
    app.policy = Policy("shadow", BUDGET)
    await app.work_until(lambda: archive.sql("SELECT 1 FROM attachments WHERE kind = 'summary'"))
    assert provider.side_calls == []

    app.policy = None
    first, *later = await app.work_until(lambda: provider.side_calls)

    assert first.action == "rewritten"  # the provider never saw the view of shadow mode
    assert actions(later) <= {"appended"}  # so the same steps are due
    [call] = provider.side_calls
    assert b"m2 call of read" in call.raw


async def test_an_error_of_ask_model_costs_only_the_summary_and_is_not_quoted(app, caplog):
    async def ask_model(body):
        raise RuntimeError("the key sk-secret is wrong")

    app.options["ask_model"] = ask_model
    replies = await app.work_until(lambda: "ask_model raised RuntimeError" in caplog.text)
    replies += await app.work(1)
    assert actions(replies) == {"forwarded", "rewritten", "appended"}
    assert "sk-secret" not in caplog.text


async def test_after_an_overflow_a_smaller_body_is_offered(app, provider):
    app.policy = Policy(budget=90_000)
    await app.work(12)
    provider.window = 4000
    [reply] = await app.work(1)
    refused, taken = app.sends
    assert reply.action == "rewritten"
    assert len(taken.body) < len(refused.body) / 2


@pytest.mark.parametrize("status", [400, 429])
async def test_any_other_error_is_the_apps(app, status):
    with pytest.raises((openai.APIStatusError, anthropic.APIStatusError), match="No credit"):
        await app.say("Hello", Raw(status, b'{"error": {"message": "No credit"}}'))
    assert len(app.sends) == 1


async def test_a_preview_has_the_view_and_stores_nothing(app, archive):
    await app.work(12)
    app.history += app.wire.results([(call, "a new result") for call in app.open_calls])
    preview = await app.engine.preview(app.request())
    assert b"[tierwise:" in preview.body
    assert b"a new result" in preview.body
    assert preview.conversation is None
    assert archive.sql("SELECT count(*) FROM requests") == [(12,)]


async def test_a_policy_outranks_the_settings_for_its_request(app):
    app.policy = Policy(budget=90_000)
    assert actions(await app.work(12)) == {"forwarded"}
    for mode in ("off", "shadow"):
        app.policy = Policy(mode, BUDGET)
        assert actions(await app.work(1)) == {mode}
        assert b"[tierwise:" not in app.sends[0].body
    app.policy = Policy(budget=1000)
    assert actions(await app.work(1)) == {"rewritten"}


async def test_a_command_gets_its_reply_at_once(app, provider):
    app.options["ask_model"] = app.ask_model
    app.policy = Policy(budget=90_000)
    await app.work(8)
    await app.report("ok", Answer("Done."))
    reply = await app.say("/compact")
    assert (reply.action, app.sends) == ("command", [])

    await app.say("Go on.")
    seen = text_of(provider.requests[-1].body)
    assert "the ledger rounds too early" in seen
    assert "/compact" not in seen


async def test_the_sdks_objects_in_a_history_go_out_as_the_sdk_sends_them(app, provider):
    app.history.append({"role": "user", "content": "Hello"})
    provider.script(Answer("Reading.", thinking="Hm.", calls=[tool("read", path="a.py")]), client="app")
    send = await app.engine.prepare(app.request())
    response = await app.post(send.body)
    reply = await app.engine.answered(send, response)
    [call] = app.wire.call_ids(app.wire.whole(reply.body))
    app.history += app.answer_as_objects(response)
    app.history += app.wire.results([(call, "ok")])

    following = await app.engine.prepare(app.request())
    await app.create(**app.body(), extra_headers={CLIENT_HEADER: "app"})
    assert json.loads(following.body) == provider.requests[-1].body
    assert following.conversation == send.conversation


@pytest.mark.parametrize("spell", [dict, json.dumps, lambda value: json.dumps(value).encode()])
async def test_json_may_be_a_dict_or_text_or_bytes(engine, spell):
    response = {"choices": [{"message": {"role": "assistant", "content": "Hi"}}], "seconds": 0.25}
    send = await engine.prepare(Request("chat", spell(HELLO)))
    assert json.loads(send.body) == HELLO
    assert await engine.refused(send, 400, spell({"error": "no"})) is None
    reply = await engine.answered(send, spell(response))
    assert isinstance(reply, Reply)
    assert reply.body == response


async def test_an_error_that_is_the_apps_is_archived_until_the_same_body_is_answered(engine):
    send = await engine.prepare(Request("chat", HELLO))

    def events():
        with engine.parts.database.read() as db:
            return request_events.of(db, send.conversation)

    assert await engine.refused(send, 429, {"error": {"message": "Slow down."}}) is None
    assert events()[1].failure == Failure("refused", 429, "Slow down.")
    await engine.answered(send, {"choices": [{"message": {"role": "assistant", "content": "Hi"}}]})
    assert events() == {}


async def test_half_an_emoji_survives_in_text(engine):
    body = {"messages": [{"role": "user", "content": "cut \ud83d"}]}
    send = await engine.prepare(Request("chat", json.dumps(body, ensure_ascii=False)))
    assert json.loads(send.body) == body


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("Hello", "the body can't be read as JSON"),
        (HELLO["messages"], "it must be an object"),
        (None, "it must be an object"),
        ({"model": "gpt-5.4"}, "'messages' must be an array"),
        ({"messages": ["Hello"]}, "must be an object"),
        (HELLO | {"temperature": openai.omit}, "type Omit can't be sent as JSON"),
    ],
)
async def test_a_bad_body_is_a_value_error_that_names_the_cause(engine, body, cause):
    with pytest.raises(ValueError, match=cause):
        await engine.prepare(Request("chat", body))


async def test_a_response_that_is_no_object_is_a_value_error(engine):
    send = await engine.prepare(Request("chat", HELLO))
    with pytest.raises(ValueError, match="a response must be a JSON object"):
        await engine.answered(send, None)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Request("openai", HELLO), "api must be one of chat, anthropic, responses"),
        (lambda: Request("chat", HELLO, "acme"), "scope must be a Scope"),
        (lambda: Request("chat", HELLO, Scope("acme", user=17)), "of strings"),
        (lambda: Policy(4000), "mode must be"),
        (lambda: Policy(budget=10), "at least 1000"),
    ],
)
def test_a_bad_argument_is_refused_at_once(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


async def test_each_scope_has_its_own_conversation_whatever_its_names(engine):
    users = ["ann", "ann\0", "ann\ud83d", "a" * 5000, "a" * 5001]
    sends = [await engine.prepare(Request("chat", HELLO, Scope("acme", user))) for user in users]
    assert actions(sends) == {"forwarded"}
    assert len({send.conversation for send in sends}) == len(users)
